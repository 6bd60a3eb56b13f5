"""Indexing of arrays in compiled code, where no index may count from the end.

numba tests every index for being negative, and takes some forty instructions to say so. These take a few.
"""

from functools import reduce
from typing import Any

from numba.core import cgutils, lowering, types
from numba.np import arrayobj

_Lower: Any = lowering.Lower
_arrays: Any = arrayobj
_NITEMS, _ITEMSIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)  # the fields of numba's ArrayModel


def _parts(index_type: Any) -> list[Any]:
    return list(getattr(index_type, "types", [index_type]))


def _is_plain(array_type: Any, index_type: Any) -> bool:
    is_contiguous = isinstance(array_type, types.Array) and array_type.layout == "C"
    return is_contiguous and all(isinstance(part, types.Integer) for part in _parts(index_type))


def address_of(context: Any, builder: Any, kinds: Any, values: Any, width: int = 1) -> Any:
    """Where an index, or a tuple of them, leads in a C-contiguous array. `kinds` and `values` begin with those two.

    NUMBA_BOUNDSCHECK checks that `width` elements lie there, unless that is 0.
    """
    (array_type, index_type), (array, index) = kinds[:2], values[:2]
    given = cgutils.unpack_tuple(builder, index) if isinstance(index_type, types.BaseTuple) else [index]
    indexes = [context.cast(builder, *pair, types.intp) for pair in zip(given, _parts(index_type), strict=True)]
    if width and context.enable_boundscheck:
        last = builder.add(indexes[-1], cgutils.intp_t(width - 1))
        for axis, at in [*enumerate(indexes), (len(indexes) - 1, last)]:
            cgutils.do_boundscheck(context, builder, at, builder.extract_value(array, [_SHAPE, axis]))
    offset = indexes[0]
    for axis in range(1, array_type.ndim):
        offset = builder.mul(offset, builder.extract_value(array, [_SHAPE, axis]))
        offset = builder.add(offset, indexes[axis]) if axis < len(indexes) else offset
    return builder.gep(builder.extract_value(array, _DATA), [offset])


def _row_at(context: Any, builder: Any, array: Any, address: Any, row_type: Any) -> Any:
    """The array of fewer dimensions that starts at an address in another."""
    row = builder.insert_value(context.get_value_type(row_type)(None), address, _DATA)
    skipped = array.type.elements[_SHAPE].count - row_type.ndim
    for field in _STRIDES, _SHAPE:
        sizes = [builder.extract_value(array, [field, skipped + axis]) for axis in range(row_type.ndim)]
        row = builder.insert_value(row, cgutils.pack_array(builder, sizes), field)
    row = builder.insert_value(row, reduce(builder.mul, sizes), _NITEMS)
    return builder.insert_value(row, builder.extract_value(array, _ITEMSIZE), _ITEMSIZE)


class PlainIndexing(_Lower):  # type: ignore[misc]
    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not _is_plain(array_type := self.typeof(array.name), self.typeof(index.name)):
            return super().lower_getitem(result_type, expression, array, index, signature)
        address, found_type = self._address(array, index), signature.return_type
        if isinstance(found_type, types.Array):
            found = _row_at(self.context, self.builder, self.loadvar(array.name), address, found_type)
        else:
            found = _arrays.load_item(self.context, self.builder, array_type, address)
        return self.context.cast(self.builder, found, found_type, result_type)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        array_type, index_type, value_type = (self.typeof(variable.name) for variable in (array, index, value))
        if not _is_plain(array_type, index_type) or len(_parts(index_type)) < array_type.ndim:
            return super().lower_setitem(array, index, value, signature)
        element = self.context.cast(self.builder, self.loadvar(value.name), value_type, array_type.dtype)
        return _arrays.store_item(self.context, self.builder, array_type, element, self._address(array, index))

    def _address(self, *variables: Any) -> Any:
        names = [variable.name for variable in variables]
        return address_of(self.context, self.builder, [*map(self.typeof, names)], [*map(self.loadvar, names)])
