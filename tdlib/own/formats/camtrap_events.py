"""Which of Camtrap DP's events each media file belongs to."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from tdlib.own.listing import Listing
from tdlib.own.tables import MAX_ROWS, column_key, limit

_MOST_LINKS = 10 * MAX_ROWS, "pairs of event and image"
_YEAR_FIRST = re.compile(r"^(\d{4})[:/.](\d\d)[:/.](\d\d)")


class _Event(NamedTuple):
    rows: list[Any]
    """Its observations."""
    triggers: set[str]
    """What set off its frames, or those that open and close it: motion or a timer. Empty if unknown."""


def event_of(row: Any) -> str:
    """Before version 1.0 an event was a sequence, which each media file named."""
    return row.eventID or row.sequenceID


def by_machine(row: Any) -> bool:
    return row.classificationMethod.lower() == "machine"


def observed_during(
    listing: Listing, media: list[Any], observations: list[Any], direct: dict[str, list[Any]]
) -> dict[str, list[Any]]:
    """For each media file's id, the observations of its event. `direct` are those of the files themselves."""
    members, by_deployment = defaultdict(list), defaultdict(list)
    for row in media:
        members[row.deploymentID, event_of(row)].append(row.mediaID)
        by_deployment[row.deploymentID].append(row)
    seen, links = defaultdict(list), 0
    timed: dict[str, dict[tuple[object, ...], list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in observations:
        if event_of(row) and (named := members.get((row.deploymentID, event_of(row)))):
            limit(listing.files[0], links := links + len(named), *_MOST_LINKS)
            for key in named:
                seen[key].append(row)
        elif row.sequenceID and not row.eventStart:
            listing.faults.append(f"{row.where}: no media file has the sequenceID {row.sequenceID!r}.")
        else:
            timed[row.deploymentID][row.eventID, row.eventStart, row.eventEnd, by_machine(row)].append(row)

    for deployment, events in timed.items():
        files, during = by_deployment[deployment], defaultdict(list)
        for event, taken in _by_time(listing, files, list(events.values())):
            limit(listing.files[0], links := links + len(taken) * len(event.rows), *_MOST_LINKS)
            for file in taken:
                during[file.mediaID].append(event)
        for file in files:
            if file.mediaID not in seen:
                chosen = _choose(file, direct[file.mediaID], during[file.mediaID])
                seen[file.mediaID] = [row for event in chosen for row in event.rows]
    return seen


def _by_time(listing: Listing, media: list[Any], events: list[list[Any]]) -> Iterator[tuple[_Event, list]]:
    """One deployment's events, each with the files taken from its start to its end."""
    files = [(time, row) for row in media if (time := _time(listing, row, "timestamp"))]
    spans = [
        (start, end, rows)
        for rows in events
        if (start := _time(listing, rows[0], "eventStart")) and (end := _time(listing, rows[0], "eventEnd"))
    ]
    times = [*(time for time, _ in files), *(time for span in spans for time in span[:2])]
    if mixed := len({time.tzinfo is None for time in times}) > 1:
        files = [(time.replace(tzinfo=None), row) for time, row in files]
        spans = [(start.replace(tzinfo=None), end.replace(tzinfo=None), rows) for start, end, rows in spans]
    files.sort(key=itemgetter(0))

    def between(start: datetime, end: datetime) -> list[Any]:
        first = bisect_left(files, start, key=itemgetter(0))
        return [row for _, row in files[first : bisect_right(files, end, key=itemgetter(0))]]

    if mixed and (astray := [rows[0] for start, _, rows in spans if not between(start, start)]):
        listing.faults.append(
            f"{astray[0].where}: only some times of the deployment {astray[0].deploymentID!r} have a time "
            "zone, and with the zones ignored this event starts at no file's timestamp. Give all a zone."
        )
    elif mixed:
        listing.warnings.append(f"In {media[0].deploymentID} only some times have a zone, so it is ignored.")
    for start, end, rows in spans:
        opening, closing = ({_trigger(row) for row in between(time, time)} - {""} for time in (start, end))
        taken = between(start, end)
        inside = set(map(_trigger, taken)) - {""}
        triggers = inside if len(inside) == 1 else opening & closing or opening | closing
        yield _Event(rows, triggers), taken


def _trigger(row: Any) -> str:
    return column_key(row.captureMethod)


def _choose(file: Any, direct: list[Any], events: list[_Event]) -> list[_Event]:
    """Of events that overlap: those that the file's own observations name, or that share its trigger."""
    if len(events) < 2:
        return events
    if len({by_machine(event.rows[0]) for event in events}) > 1:  # A model's events displace no person's.
        sides = ([each for each in events if by_machine(each.rows[0]) == side] for side in (False, True))
        return [event for side in sides for event in _choose(file, direct, side)]
    named, trigger = {row.eventID for row in direct} - {""}, _trigger(file)
    fits = [
        (event.rows[0].eventID in named, trigger in event.triggers, bool(trigger) and not event.triggers)
        for event in events
    ]
    best = max(fits)
    return [event for event, fit in zip(events, fits, strict=True) if fit == best]


def _time(listing: Listing, row: Any, column: str) -> datetime | None:
    text = getattr(row, column)
    try:
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", text).upper().replace(" UTC", "Z"))
    except ValueError:
        listing.faults.append(f"{row.where}: {column} {text!r} is not a time like 2020-05-30T02:57:37Z.")
        return None
