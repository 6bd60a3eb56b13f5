"""Which queries count for a fix. Every search and every stage asks `is_eligible`.

A query counts only while it is valid. A plan counts only for the objects that it names. While an object has a valid
plan, nothing else counts for it but watched queries.
"""

from bisect import bisect_left
from typing import NamedTuple

from stream_core.compiled.arrays import Array, Record, reserve
from stream_core.compiled.jit import inline, kernel
from stream_core.index.queries import NO_LINK, Queries


class Subject(NamedTuple):
    """The object and the moment for which queries are looked at."""

    time: float
    plans: int  # the first link of the object's list of plans
    has_valid_plan: bool


@inline
def is_valid(query: Record, time: float) -> bool:
    return bool(query.count and query.valid_from <= time <= query.valid_until)


@inline
def subject_at(queries: Queries, plans: int, time: float) -> Subject:
    link = plans
    while link != NO_LINK and not is_valid(queries.table[queries.plan_links[link].query], time):
        link = queries.plan_links[link].next
    return Subject(time, plans, link != NO_LINK)


@inline
def is_eligible(queries: Queries, number: int, subject: Subject) -> bool:
    query = queries.table[number]
    if not is_valid(query, subject.time):
        return False
    if not query.is_plan:
        return bool(query.watch or not subject.has_valid_plan)
    link = subject.plans
    while link != NO_LINK and queries.plan_links[link].query != number:
        link = queries.plan_links[link].next
    return link != NO_LINK


@kernel
def keep_eligible(queries: Queries, numbers: Array, plans: int, time: float) -> int:
    """Move the eligible queries to the front of `numbers`, and return how many."""
    subject, kept = subject_at(queries, plans, time), 0
    for number in numbers:
        numbers[kept] = number
        kept += is_eligible(queries, number, subject)
    return kept


class PlanLists:
    """For each object, its plans as a linked list in `links`. They are in order of name, in every process alike."""

    def __init__(self, links: Array) -> None:
        self._links = links
        self._lists: dict[str, list[tuple[str, int]]] = {}  # by object: each plan's name and link
        self._free: list[int] = []
        self._used = 0

    def __len__(self) -> int:
        return len(self._lists)

    def first_link(self, owner: str) -> int:
        return self._lists[owner][0][1] if owner in self._lists else NO_LINK

    def numbers(self, owner: str) -> list[int]:
        return [int(self._links["query"][link]) for _, link in self._lists.get(owner, ())]

    def add(self, owner: str, name: str, number: int) -> None:
        plans, link = self._lists.setdefault(owner, []), self._free.pop() if self._free else self._used
        self._used = max(self._used, link + 1)
        reserve(self._links, self._used)
        at = bisect_left(plans, (name,))
        self._links[link] = number, plans[at][1] if at < len(plans) else NO_LINK
        if at:
            self._links["next"][plans[at - 1][1]] = link
        plans.insert(at, (name, link))

    def remove(self, owner: str, name: str) -> None:
        plans = self._lists[owner]
        at = bisect_left(plans, (name,))
        self._free.append(link := plans.pop(at)[1])
        if at:
            self._links["next"][plans[at - 1][1]] = self._links["next"][link]
        if not plans:
            del self._lists[owner]
