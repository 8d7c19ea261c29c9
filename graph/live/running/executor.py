"""graphql-core's executor, made quicker for rows, and made to mask, count bytes and watch the clock."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Any, NamedTuple, TypeGuard

from graphql import (
    Executor,
    GraphQLField,
    GraphQLID,
    GraphQLObjectType,
    GraphQLString,
    get_argument_values,
    get_nullable_type,
    is_leaf_type,
    located_error,
)
from graphql.execution.collect_fields import FieldDetailsList
from graphql.pyutils import Path
from strawberry.schema.schema_converter import GraphQLCoreConverter
from strawberry.types.arguments import convert_arguments

from turngraph.live.answers import FAILED_FIELD
from turngraph.live.building.fields import ResolverField
from turngraph.model.jsondata import dumps
from turngraph.model.secrets import mask, mask_json, storable

_DEFINITION = GraphQLCoreConverter.DEFINITION_BACKREF
_NEVER_AWAITABLE = frozenset({str, int, float, bool, type(None), list, tuple, dict})


class LimitReached(BaseException):
    """Ends the whole query. Not an Exception, which would spoil one field and carry on."""

    def __init__(self, limit: str) -> None:
        self.limit = limit


class _Step(NamedTuple):
    """What is the same for every row at one place in a query."""

    read: Callable[[Any], Any]
    returns: Any
    leaf: Any
    info: Any


def is_awaitable(value: Any) -> TypeGuard[Any]:
    return type(value) not in _NEVER_AWAITABLE and isinstance(value, Awaitable)


class BoundedExecutor(Executor[None]):
    def __init__(self, *arguments: Any, deadline: float, answer_bytes: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.deadline = deadline
        self._bytes_left = answer_bytes
        # The base class keeps each list of field details alive, so its id is a safe key.
        self._steps: dict[tuple[str, int], _Step | None] = {}

    def execute_field(
        self,
        parent_type: GraphQLObjectType,
        source: Any,
        field_details_list: FieldDetailsList,
        path: Path,
        position_context: None,
    ) -> Any:
        self._bytes_left -= len(str(path.key)) + 6
        if self._bytes_left < 0:
            raise LimitReached("answer_bytes")
        if time.monotonic() > self.deadline:
            raise LimitReached("seconds")
        key = (parent_type.name, id(field_details_list))
        if key not in self._steps:
            self._steps[key] = self._plan(parent_type, field_details_list, path)
        if (step := self._steps[key]) is None:
            return super().execute_field(parent_type, source, field_details_list, path, None)

        read, returns, leaf, info = step
        try:
            value = read(source)
            if is_awaitable(value):
                return self.complete_awaitable_value(returns, field_details_list, info, path, value, None)
            if leaf and value is not None:
                return self.complete_leaf_value(leaf, value)
            completed = self.complete_value(returns, field_details_list, info, path, value, None)
        except (Exception, SystemExit) as error:
            self.handle_field_error(as_exception(error), returns, field_details_list, path)
            return None
        return (
            self._settle(completed, returns, field_details_list, path)
            if is_awaitable(completed)
            else completed
        )

    async def complete_awaitable_value(
        self, returns: Any, details: FieldDetailsList, info: Any, path: Path, result: Any, position: None
    ) -> Any:
        return await super().complete_awaitable_value(
            returns, details, info, path, _contained(result), position
        )

    def handle_field_error(
        self, raw_error: Exception, return_type: Any, field_details_list: FieldDetailsList, path: Path
    ) -> None:
        """Notes the field, since no traceback leads to a resolver whose value does not fit its type."""
        nodes = [details.node for details in field_details_list]
        error = located_error(raw_error, nodes, path.as_list())
        field = path
        while field.typename is None and field.prev:
            field = field.prev
        error.extensions = {FAILED_FIELD: f"{field.typename}.{nodes[0].name.value}"} | (
            error.extensions or {}
        )
        super().handle_field_error(error, return_type, field_details_list, path)

    def complete_leaf_value(self, return_type: Any, result: Any) -> Any:  # type: ignore[override]
        value = result
        if return_type is not GraphQLString or type(value) is not str:
            value = Executor.complete_leaf_value(return_type, result)
        if isinstance(value, str):
            # An id must come back as it was given, or it could not be looked up.
            value = storable(value) if return_type is GraphQLID else mask(value)
            self._bytes_left -= len(value) if value.isascii() else len(value.encode())
        elif isinstance(value, dict | list | tuple):
            value = mask_json(value)
            self._bytes_left -= len(dumps(value))
        else:
            self._bytes_left -= 2
        if self._bytes_left < 0:
            raise LimitReached("answer_bytes")
        return value

    def release(self) -> None:
        """An executor refers to itself, so what it has read would otherwise wait for the cycle collector."""
        self.context_value = self.root_value = None
        self._steps.clear()

    def _plan(self, parent: GraphQLObjectType, details: FieldDetailsList, path: Path) -> _Step | None:
        """None leaves it to the base class: introspection, strawberry's own resolvers, bad arguments."""
        field = parent.fields.get(details[0].node.name.value)
        read = field and not field.subscribe and self._reader(field, details)
        if not field or not read:
            return None
        named = get_nullable_type(field.type)
        info = self.build_resolve_info(field, [detail.node for detail in details], parent, path)
        return _Step(read, field.type, named if is_leaf_type(named) else None, info)

    def _reader(self, field: GraphQLField, details: FieldDetailsList) -> Callable[[Any], Any] | None:
        definition = field.extensions.get(_DEFINITION)
        if not isinstance(definition, ResolverField):
            return attrgetter(definition.python_name) if definition and definition.is_basic_field else None
        converter = self.schema.extensions[_DEFINITION].schema_converter
        try:
            given = get_argument_values(field, details[0].node, self.variable_values)
            arguments = convert_arguments(
                given, definition.arguments, converter.scalar_registry, converter.config
            )
        except Exception:
            return None
        return definition.bind(self.context_value, arguments)

    async def _settle(
        self, pending: Awaitable[Any], returns: Any, details: FieldDetailsList, path: Path
    ) -> Any:
        try:
            return await pending
        except Exception as error:
            self.handle_field_error(error, returns, details, path)
            return None


async def _contained(pending: Awaitable[Any]) -> Any:
    try:
        return await pending
    except (SystemExit, asyncio.CancelledError) as error:
        raise as_exception(error) from None


def as_exception(error: Exception | SystemExit | asyncio.CancelledError) -> Exception:
    """What ends a resolver, as an error of its field alone. Raises it again if the query was cancelled."""
    if isinstance(error, Exception):
        return error
    if isinstance(error, SystemExit):
        return RuntimeError("the resolver called exit()").with_traceback(error.__traceback__)
    if (task := asyncio.current_task()) and task.cancelling():
        raise error
    return RuntimeError("the resolver awaited something that was cancelled").with_traceback(
        error.__traceback__
    )
