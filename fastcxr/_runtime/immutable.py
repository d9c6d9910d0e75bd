"""The base of every result: nothing in it can be changed, before or after pickling."""

from typing import Any, NoReturn

import numpy as np

_CHANGEABLE = (np.ndarray, dict, list)


class FrozenDict(dict[str, Any]):
    """A dict that refuses changes. Unlike a mapping proxy, it pickles and is valid JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Results are immutable; copy this mapping with dict(...) to change it.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def freeze(value: Any) -> Any:
    """Make arrays that we own read-only, and dicts and lists unchangeable."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif isinstance(value, dict):
        return FrozenDict(_frozen_items(value))
    elif isinstance(value, list):
        return tuple(map(freeze, value))
    return value


def _frozen_items(items: dict[str, Any]) -> dict[str, Any]:
    return {
        name: freeze(value) if isinstance(value, _CHANGEABLE) else value
        for name, value in items.items()
    }


class Immutable:
    """Subclasses declare their attributes as annotations and fill them once, with `_set`."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(_frozen_items(attributes))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; {name!r} cannot be changed.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)
