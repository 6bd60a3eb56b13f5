"""Named tuples go from one compiled function to another by reference.

numba would pass every field of every array in them, some hundreds for a search. Those were half of the code that
it had to compile. A reference has the tuple's attributes, but cannot be unpacked, indexed or returned.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typeconv.castgraph import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

_Registrar = Callable[..., Callable[[Callable[..., Any]], Callable[..., Any]]]
_lower_cast: _Registrar = imputils.lower_cast
_lower_getattr: _Registrar = imputils.lower_getattr_generic
_NAMED_TUPLE: Any = types.BaseNamedTuple
_POINTER = ir.ArrayType(ir.IntType(8), 1).as_pointer()  # to bytes, and unlike any other pointer of numba's


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.target else None

    def unify(self, _context: Any, other: Any) -> Any:
        return self.target if other == self.target else None


def by_reference(kind: Any) -> Any:
    return Reference(kind) if isinstance(kind, _NAMED_TUPLE) else kind


def mark_unchanging(function: Any) -> None:
    """Tell LLVM that no store to an array changes the tuples that a function is given, or it would read them again."""
    for argument in function.args:
        if argument.type == _POINTER:
            argument.add_attribute("noalias")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, _POINTER)  # type: ignore[no-untyped-call]


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        fields = reference.target.fields
        return by_reference(reference.target[fields.index(name)]) if name in fields else None


@cache
def _offset(context: Any, target: Any, field: int) -> int:
    layout = ir.LiteralStructType([context.get_value_type(kind) for kind in target])
    return int(layout.get_element_offset(context.target_data, field))


def _load(context: Any, builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()))


@_lower_getattr(Reference)
def _field(context: Any, builder: Any, reference: Reference, value: Any, name: str) -> Any:
    field = reference.target.fields.index(name)
    address = builder.gep(value, [cgutils.intp_t(_offset(context, reference.target, field))], inbounds=True)
    kind = reference.target[field]
    return address if isinstance(kind, _NAMED_TUPLE) else _load(context, builder, address, kind)


@_lower_cast(_NAMED_TUPLE, Reference)
def _refer_to(_context: Any, builder: Any, _given: Any, _wanted: Reference, value: Any) -> Any:
    return builder.bitcast(cgutils.alloca_once_value(builder, value), _POINTER)


@_lower_cast(Reference, _NAMED_TUPLE)
def _copy_of(context: Any, builder: Any, _given: Reference, wanted: Any, value: Any) -> Any:
    return _load(context, builder, value, wanted)
