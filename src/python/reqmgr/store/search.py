"""This module turns queries into SQL, at a cost that follows the narrowest filter and not the size of the store."""

from typing import Any

from reqmgr.store.interface import Query
from reqmgr.store.tables import Tables, json_list

_WITH_KEY = "FROM keys WHERE keys.key = ? AND keys.value IN (SELECT value FROM json_each(?))"
_FEW_VALUES = 32


def find(tables: Tables, query: Query) -> list[str]:
    """Return the names of the requests that match, in the query's order."""
    matching, values = _matching(tables, query)
    # The plus keeps SQLite from walking a whole index for its order when a filter gives fewer rows.
    column = f"+{query.sort}" if query.keys else query.sort
    direction = "DESC" if query.descending else "ASC"
    order = f"ORDER BY {column} {direction}, {query.ties}, name LIMIT ? OFFSET ?"
    limit = -1 if query.limit is None else query.limit
    return [name for (name,) in tables.rows(f"SELECT name {matching} {order}", *values, limit, query.offset)]


def count_by_status(tables: Tables, query: Query) -> dict[str, int]:
    """Return how many of the requests that match are in each status."""
    matching, values = _matching(tables, query)
    column = "+status" if query.keys or query.text else "status"
    return dict(tables.rows(f"SELECT status, count(*) {matching} GROUP BY {column}", *values))


def spellings(tables: Tables, key: str, value: str) -> list[str]:
    """Return the values of a search key that equal this one but for letter case."""
    sql = "SELECT DISTINCT value FROM keys WHERE key = ? AND value = ? COLLATE NOCASE"
    return [spelling for (spelling,) in tables.rows(sql, key, value)]


def _matching(tables: Tables, query: Query) -> tuple[str, list[Any]]:
    """Return the FROM and WHERE clauses of a query, and the values of their parameters."""
    clauses = []
    values = []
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
    for word in query.text.lower().split():
        clauses.append("instr(text, ?)")
        values.append(word)
    if not clauses:
        return "FROM requests", values
    return f"FROM requests WHERE {' AND '.join(clauses)}", values


def _narrowest(tables: Tables, wanted: dict[str, str]) -> str | None:
    """Return the key with the fewest matches. Matches are counted up to a bound, which rises until one is under it."""
    if len(wanted) < 2:
        return next(iter(wanted), None)
    bound = 16
    while True:
        sql = f"SELECT count(*) FROM (SELECT 1 {_WITH_KEY} LIMIT {bound})"
        count, key = min((tables.value(sql, key, listed), key) for key, listed in wanted.items())
        if count < bound:
            return key
        bound *= 8
