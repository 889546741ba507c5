"""Key encapsulation as a service. The clients are in `tensorkem.service.client`."""
