"""A gateway and its sensors, joined by a network that a test controls, on a simulated clock."""

import heapq
import itertools
import random

from tensorkem.iot import Fleet, Node, Policy


class Network:
    def __init__(self, mode, sensors=1, seed=0, fleet=None, **policy):
        self.fleet, self.policy = fleet or Fleet.new(sensors, mode), Policy(**policy)
        self.ids = [sensor.id for sensor in self.fleet.sensors]
        self.now, self.random = 0.0, random.Random(seed)
        random.seed(seed)  # The jitter.
        self.nodes = {}
        self.history = []
        """All that was ever sent, as (to the gateway, sensor, message)."""
        self.delivered = {True: [], False: []}
        self.takes_readings = True
        self.delays = lambda message: [0]
        """When copies of a message arrive: none is a loss."""
        self._flying, self._order = [], itertools.count()
        self.restart(True)
        self.restart(False)

    @property
    def gateway(self):
        return self.nodes[True]

    @property
    def sensors(self):
        return self.nodes[False]

    @property
    def maker(self):
        return self.nodes[self.fleet.mode == 1]

    @property
    def holder(self):
        return self.nodes[self.fleet.mode == 2]

    def restart(self, is_gateway):
        self.nodes[is_gateway] = self.new_node(is_gateway)

    def new_node(self, is_gateway):
        return Node(self.fleet, is_gateway, self.now, policy=self.policy)

    def inject(self, to_gateway, sensor, message, delay=0):
        heapq.heappush(
            self._flying, (self.now + delay, next(self._order), to_gateway, sensor, message)
        )

    def run(self, seconds, step=0.25):
        for _ in range(round(seconds / step)):
            self.now += step
            arrived = {True: [], False: []}
            while self._flying and self._flying[0][0] <= self.now:
                _, _, to_gateway, sensor, message = heapq.heappop(self._flying)
                arrived[to_gateway].append((sensor, message))
            for is_gateway, node in self.nodes.items():
                node.receive_many(arrived[is_gateway], self.now)
            for is_gateway, node in self.nodes.items():
                node.work(self.now)
                if self.takes_readings:
                    self.delivered[is_gateway] += node.inbox
                    node.inbox.clear()
                while node.outbox:
                    self.history.append(sent := (not is_gateway, *node.outbox.popleft()))
                    for delay in self.delays(sent[2]):
                        self.inject(*sent, delay)

    def sent(self, kind):
        return [entry for entry in self.history if entry[2][1] == kind]

    def talks(self):
        """Whether every sensor and the gateway now get through to each other."""
        mark = f"probe {next(self._order)}".encode()
        for node, sensor in itertools.product(self.nodes.values(), self.ids):
            node.send(sensor, mark, self.now)
        self.run(0.75)
        return all((sensor, mark) in got for got in self.delivered.values() for sensor in self.ids)
