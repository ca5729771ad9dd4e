"""pantry 2.0: counts what is on a shelf. It was made up for this example, so no model has seen it."""

_REMOVED = ("add", "remove", "count", "has", "items", "total", "clear", "rename", "is_empty", "merge")


class Shelf:
    def __init__(self, **amounts):
        self._amounts = amounts

    def __getattr__(self, name):
        if name in _REMOVED:
            raise AttributeError(f"Shelf.{name} was removed in pantry 2.0")
        raise AttributeError(f"Shelf has no attribute {name!r}")

    def stock(self, name, amount):
        self._amounts[name] = self.level(name) + amount

    def draw(self, name, amount):
        if amount > self.level(name):
            raise ValueError(f"there is too little {name}")
        self.stock(name, -amount)

    def level(self, name):
        return self._amounts.get(name, 0)

    def holds(self, name):
        return self.level(name) > 0

    def labels(self):
        return sorted(filter(self.holds, self._amounts))

    def bulk(self):
        return sum(self._amounts.values())

    def sweep(self):
        self._amounts.clear()

    def relabel(self, old, new):
        self.stock(new, self._amounts.pop(old))

    def is_bare(self):
        return not self.labels()

    def absorb(self, other):
        for name in other.labels():
            self.stock(name, other.level(name))
