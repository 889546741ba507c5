"""What the service keeps, in SQLite or PostgreSQL. Everything here blocks."""

from ..settings import Settings
from .accounts import Accounts
from .database import Database
from .devices import Devices
from .keys import Keys
from .public_keys import PublicKeys
from .vault import Vault


class Store:
    """Opens the database, bringing its schema up to date."""

    def __init__(self, settings: Settings, restoring: bool = False) -> None:
        self.database = Database(settings)
        self.vault = Vault(self.database, settings.master_key_file or settings.data / "master.key")
        if not restoring:
            self.vault.establish()
        self.accounts = Accounts(self.database)
        self.keys = Keys(self.database, self.vault)
        self.devices = Devices(self.database, self.vault)
        self.public_keys = PublicKeys(self.database)
