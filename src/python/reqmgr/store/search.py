"""Queries as SQL, at a cost that follows the narrowest filter and not the size of the store."""

from typing import Any

from reqmgr.store.interface import Query
from reqmgr.store.tables import Tables, json_list

_WITH_KEY = "FROM keys WHERE keys.key = ? AND keys.value IN (SELECT value FROM json_each(?))"
_FEW_VALUES = 32


def find(tables: Tables, query: Query) -> list[str]:
    matching, values = _matching(tables, query)
    # The plus keeps SQLite from walking a whole index for its order when a filter gives fewer rows.
    column = f"+{query.sort}" if query.keys else query.sort
    order = f"ORDER BY {column} {'DESC' if query.descending else 'ASC'}, {query.ties}, name LIMIT ? OFFSET ?"
    limit = -1 if query.limit is None else query.limit
    return [name for (name,) in tables.rows(f"SELECT name {matching} {order}", *values, limit, query.offset)]


def count_by_status(tables: Tables, query: Query) -> dict[str, int]:
    matching, values = _matching(tables, query)
    column = "+status" if query.keys or query.text else "status"
    return dict(tables.rows(f"SELECT status, count(*) {matching} GROUP BY {column}", *values))


def _matching(tables: Tables, query: Query) -> tuple[str, list[Any]]:
    clauses, values = [], []
    wanted = {key: json_list(key_values) for key, key_values in query.keys.items()}
    narrowest = _narrowest(tables, wanted)
    for key, listed in wanted.items():
        if key == narrowest:
            clauses.append(f"id IN (SELECT keys.id {_WITH_KEY})")
        elif len(query.keys[key]) <= _FEW_VALUES:
            clauses.append(f"EXISTS (SELECT 1 {_WITH_KEY} AND keys.id = requests.id)")
        else:
            clauses.append(f"+id IN (SELECT keys.id {_WITH_KEY})")
        values += [key, listed]
    if query.text:
        clauses.append("instr(text, ?)")
        values.append(query.text.lower())
    return f"FROM requests {'WHERE' if clauses else ''} {' AND '.join(clauses)}", values


def _narrowest(tables: Tables, wanted: dict[str, str]) -> str | None:
    """Counts each filter's matches only up to a bound, which rises until one of them stays under it."""
    if len(wanted) < 2:
        return next(iter(wanted), None)
    bound = 16
    while True:
        sql = f"SELECT count(*) FROM (SELECT 1 {_WITH_KEY} LIMIT {bound})"
        count, key = min((tables.value(sql, key, listed), key) for key, listed in wanted.items())
        if count < bound:
            return key
        bound *= 8
