"""A sensor that hears nothing between its readings, as the kit's manual has it sleep."""

import pytest

from tensorkem.iot import Fleet, Node

HOUR = 3600


class Sleeper:
    def __init__(self, mode):
        self.fleet, self.now = Fleet.new(1, mode), 0.0
        self.id, self.gateway = self.fleet.sensors[0].id, Node(self.fleet, True, self.now)
        self.reset()

    def reset(self):
        self.sensor = Node(self.fleet, False, self.now)

    def sleep(self, seconds):
        for _ in range(50):
            self.now += seconds / 50
            self.gateway.work(self.now)
        self.gateway.outbox.clear()

    def report(self):
        """Gives the seconds for which it stays awake to have one reading acknowledged."""
        sensor, gateway, start, is_sent = self.sensor, self.gateway, self.now, False
        while (not is_sent or sensor.unacknowledged) and self.now < start + 600:
            is_sent = is_sent or sensor.send(self.id, b"21.5", self.now)
            for source, target in (sensor, gateway), (gateway, sensor), (sensor, gateway):
                source.inbox.clear()
                source.work(self.now)
                while source.outbox:
                    target.receive(*source.outbox.popleft(), self.now)
            self.now += 0.1
        return self.now - start


def test_keys_are_refreshed_though_every_timed_repeat_is_missed(mode):
    sleeper = Sleeper(mode)
    for _ in range(60):
        assert sleeper.report() < 2
        sleeper.sleep(613)
    assert sleeper.sensor.counts["refreshes"] >= 7  # In ten hours.


@pytest.mark.parametrize("hours", [1.01, 2, 30])
@pytest.mark.parametrize("loses_its_ram", [False, True])
def test_a_long_sleep_is_followed_by_no_long_wait(mode, hours, loses_its_ram):
    sleeper = Sleeper(mode)
    for _ in range(4):
        assert sleeper.report() < 5
        sleeper.sleep(hours * HOUR)
        if loses_its_ram:
            sleeper.reset()


def test_a_busy_sensor_draws_one_repeat_a_second():
    sleeper = Sleeper(1)
    sleeper.report()
    sleeper.sleep(2 * HOUR)
    sensor, gateway, now = sleeper.sensor, sleeper.gateway, sleeper.now
    for _ in range(100):
        assert sensor.send(sleeper.id, b"21.5", now, acknowledged=False)
        gateway.receive(*sensor.outbox.pop(), now)
    assert sorted(message[1] for _, message in gateway.outbox) == [1, 3]  # ASK and KEY.
