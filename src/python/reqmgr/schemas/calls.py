"""These are the marshmallow fields from which the query and the body of each route are declared.

One declaration does both jobs: `read` checks what a caller sent, and `json_schema` publishes its clean spelling. Looser
spellings, such as numbers as text, are accepted too. A null means that the member was not given.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from marshmallow import ValidationError, fields, missing

from reqmgr.model.documents import JsonSchema
from reqmgr.model.names import Form
from reqmgr.model.problems import Invalid, Problem, suggestion
from reqmgr.schemas import values
from reqmgr.schemas.json_input import parse_json

_MOST_PROBLEMS = 50


class Value(fields.Field[Any]):
    """This field takes any JSON value. The other fields narrow it."""

    def __init__(self, help: str = "", *, required: bool = False, default: Any = missing) -> None:
        super().__init__(required=required, load_default=default, allow_none=True)
        self.help = help

    def read(self, value: Any) -> Any:
        """Return the value in its one spelling, or raise `Invalid` with every problem."""
        try:
            return self.parse(value)
        except ValidationError as error:
            raise Invalid(*_problems_at("", error.messages)) from None

    def json_schema(self) -> JsonSchema:
        """Return the JSON Schema of the field, with its help and its default."""
        schema = dict(self.shape())
        if self.help:
            schema["description"] = self.help
        if self.load_default not in (missing, None, "", ()):
            schema["default"] = self.load_default
        return schema

    def parse(self, value: Any) -> Any:
        """Return the value in its one spelling, or raise `ValidationError`."""
        return value

    def shape(self) -> Mapping[str, Any]:
        """Return the JSON Schema of the values that `parse` takes."""
        return {}

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        return self.parse(value)


class Text(Value):
    """This field takes any text. It is read without the spaces around it."""

    def parse(self, value: Any) -> str:
        return value.strip() if isinstance(value, str) else values.expected("text", value)

    def shape(self) -> JsonSchema:
        return {"type": "string"}


class Line(Value):
    """This field takes one line of text that is not blank."""

    def __init__(self, help: str = "", *, longest: int = 200, **options: Any) -> None:
        super().__init__(help, **options)
        self.longest = longest

    def parse(self, value: Any) -> str:
        line = value.strip() if isinstance(value, str) else ""
        if not (0 < len(line) <= self.longest and all(map(_may_be_in_a_line, line))):
            values.expected(f"one line of text, of 1 to {self.longest} characters", value)
        return line

    def shape(self) -> JsonSchema:
        return {"type": "string", "minLength": 1, "maxLength": self.longest}


def _may_be_in_a_line(character: str) -> bool:
    """Allow the spaces and joiners of pasted text too, which Python does not count as printable."""
    return character.isprintable() or unicodedata.category(character) == "Zs" or character in "\u200c\u200d"


class Name(Value):
    """This field takes a name of a given form, such as a site's."""

    def __init__(self, form: Form, help: str = "", **options: Any) -> None:
        super().__init__(help, **options)
        self.form = form

    def parse(self, value: Any) -> str:
        return values.formed(value, self.form)

    def shape(self) -> JsonSchema:
        return {"type": "string", "pattern": f"^({self.form.pattern})$"}


class Choice(Value):
    """This field takes one of some words, in any letter case."""

    def __init__(self, choices: Iterable[str], help: str = "", **options: Any) -> None:
        super().__init__(help, **options)
        self.choices = tuple(choices)

    def parse(self, value: Any) -> str:
        return values.choice(value, self.choices)

    def shape(self) -> JsonSchema:
        return {"type": "string", "enum": list(self.choices)}


class Flag(Value):
    """This field takes true or false. It is false unless another default is given."""

    def __init__(self, help: str = "", *, default: Any = False) -> None:
        super().__init__(help, default=default)

    def parse(self, value: Any) -> bool:
        if value in ("1", "0"):
            return bool(int(value))
        return values.flag(value)

    def shape(self) -> JsonSchema:
        return {"type": "boolean"}


class Number(Value):
    """This field takes a number within bounds."""

    def __init__(self, help: str = "", *, least: float = 0, most: float = 10**15, **options: Any) -> None:
        super().__init__(help, **options)
        self.least = least
        self.most = most

    def parse(self, value: Any) -> float:
        return values.number(value, self.least, self.most)

    def shape(self) -> JsonSchema:
        return {"type": "number", "minimum": self.least, "maximum": self.most}


class Whole(Number):
    """This field takes a whole number within bounds."""

    def parse(self, value: Any) -> int:
        return values.whole(value, self.least, self.most)

    def shape(self) -> JsonSchema:
        return super().shape() | {"type": "integer"}


class ListOf(Value):
    """This field takes a list.

    In a query it is a key that may be repeated. With `or_one`, a bare item counts as a list of one.
    """

    def __init__(
        self, item: Value, help: str = "", *, most: int | None = None, or_one: bool = False, **options: Any
    ) -> None:
        super().__init__(help, **options)
        self.item = item
        self.most = most
        self.or_one = or_one

    def parse(self, value: Any) -> list[Any]:
        if not isinstance(value, list):
            value = [value] if self.or_one else values.expected("a list", value)
        if self.most is not None and len(value) > self.most:
            raise ValidationError([Problem("", "too-many", f"one call takes at most {self.most}, got {len(value)}")])
        items = []
        problems: list[Problem] = []
        for position, item in enumerate(value):
            try:
                items.append(self.item.parse(item))
            except ValidationError as error:
                # The message on a plain item quotes it, which says more than its position would.
                problems += _problems_at(f"[{position}]" if isinstance(self.item, Object) else "", error.messages)
            if len(problems) >= _MOST_PROBLEMS:
                break
        if problems:
            raise ValidationError(problems)
        return items

    def shape(self) -> JsonSchema:
        schema: JsonSchema = {"type": "array", "items": self.item.json_schema()}
        if self.most is not None:
            schema["maxItems"] = self.most
        return schema


class Object(Value):
    """This field takes an object with named members.

    Any other member is refused, unless it is `open`: then it is passed on as it is.

    A member that is absent and has no default is absent from the result too. `check` yields the problems that involve
    several members, and runs only once each member is in order.
    """

    def __init__(
        self,
        members: Mapping[str, Value],
        help: str = "",
        *,
        open: bool = False,
        check: Callable[[dict[str, Any]], Iterable[Problem]] | None = None,
        title: str = "",
        **options: Any,
    ) -> None:
        super().__init__(help, **options)
        self.members = dict(members)
        self.open = open
        self.check = check
        self.title = title
        self._required = [name for name, member in members.items() if member.required]
        self._defaults = {name: each.load_default for name, each in members.items() if each.load_default is not missing}

    def parse(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            values.expected("a JSON object", value)
        loaded = dict(self._defaults)
        problems: list[Problem] = []
        # A marshmallow Schema would visit every member that is declared, which is slow for a route with many filters.
        for name, given in value.items():
            if name in self.members:
                try:
                    if given is not None:
                        loaded[name] = self.members[name].deserialize(given)
                except ValidationError as error:
                    problems += _problems_at(name, error.messages)
            elif self.open:
                loaded[name] = given
            elif len(problems) < _MOST_PROBLEMS:
                problems.append(self._unknown(name))
        problems += [Problem(name, "required", "required") for name in self._required if value.get(name) is None]
        if not problems and self.check:
            problems += self.check(loaded)
        if problems:
            raise ValidationError(problems)
        return loaded

    def shape(self) -> JsonSchema:
        schema: JsonSchema = {
            "type": "object",
            "properties": {name: member.json_schema() for name, member in self.members.items()},
            "required": list(self._required),
            "additionalProperties": self.open,
        }
        return {"title": self.title, **schema} if self.title else schema

    def _unknown(self, name: str) -> Problem:
        return Problem(name[:200], "unknown", f"unknown field{suggestion(name, self.members)}")


class Document(Value):
    """This field takes an object whose members the use case checks, since they depend on what is stored.

    Which fields a request takes, for one, depends on its type and status. `published` is made from the declarations
    that the use case checks against.
    """

    def __init__(self, published: Mapping[str, Any] | None = None, help: str = "", **options: Any) -> None:
        super().__init__(help, **options)
        self.published = published or {"type": "object"}

    def parse(self, value: Any) -> dict[str, Any]:
        return value if isinstance(value, dict) else values.expected("a JSON object", value)

    def shape(self) -> Mapping[str, Any]:
        return self.published


class JsonText(Value):
    """This field takes a value that a query holds as JSON text, as CouchDB's views take their keys."""

    def __init__(self, inner: Value, help: str = "") -> None:
        super().__init__(help)
        self.inner = inner

    def parse(self, value: Any) -> Any:
        try:
            parsed = parse_json(value)
        except Invalid:
            raise ValidationError('expected JSON; text needs its quotes, as in key="new"') from None
        return self.inner.parse(parsed)

    def shape(self) -> JsonSchema:
        return {"type": "string", "contentMediaType": "application/json"}


def _problems_at(path: str, messages: Any) -> Iterator[Problem]:
    """Yield the messages of a field as problems. Those of its members already are, and get its path in front."""
    for message in messages:
        if not isinstance(message, Problem):
            yield Problem(path, "invalid", str(message))
        elif path and message.field and not message.field.startswith("["):
            yield replace(message, field=f"{path}.{message.field}")
        else:
            yield replace(message, field=path + message.field)
