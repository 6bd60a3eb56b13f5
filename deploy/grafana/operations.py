"""Is the service keeping up, and is anything being lost?"""

from deploy.grafana.panels import Panel, graph, number, quantiles, rate

_LAG = "max by (partition) (trackmatch_consumer_lag)"  # in a rebalance, two workers can report one partition
_WORKERS = '{job="trackmatch"}'


def _events(counter: str) -> str:
    return f"sum(increase(trackmatch_{counter}[$__rate_interval]))"


ROWS: dict[str, list[Panel]] = {
    "Now": [
        number("Workers ready", "Not compiling, loading queries or restoring.", "sum(trackmatch_ready)"),
        number("Fixes a second", "Over all workers.", rate("fixes_total")),
        number("Lag", "Points that wait to be matched.", f"sum({_LAG})"),
        number("Live tracks", "Objects with a trip under way.", "sum(trackmatch_live_tracks)"),
        number("Queries", "Every worker holds them all.", "max(trackmatch_queries)"),
        number(
            "Offsets lost",
            "Deleted by Kafka before they were read, as counted by the running workers. It should be 0.",
            "sum(trackmatch_offsets_lost_total)",
        ),
    ],
    "Flow": [
        graph(
            "In and out",
            "Fixes read and messages committed, a second.",
            {"fixes in": rate("fixes_total"), "{{type}} out": rate("messages_total", by="type")},
        ),
        graph("Lag by partition", "One that stands out holds a very busy key.", {"{{partition}}": _LAG}),
        graph("Latency", "From consuming a fix to committing its transaction.", quantiles("latency_seconds"), "s"),
        graph(
            "Drops by reason",
            "Fixes a second that added nothing to their track. Parked and duplicate ones are routine.",
            {"{{reason}}": rate("fixes_dropped_total", by="reason")},
        ),
        graph(
            "Rejects by reason",
            "Messages a second sent to the rejects topic.",
            {"{{reason}}": rate("rejects_total", by="reason")},
        ),
        graph(
            "Input to look into",
            "Signs of a faulty producer. All should be 0.",
            {
                "workers that suspect swapped coordinates": "sum(trackmatch_swapped_coordinates)",
                "ids seen on two partitions": _events("split_objects_total"),
                "queries refused": _events("bad_queries_total"),
            },
        ),
    ],
    "Workers": [
        graph("Live tracks by worker", "How evenly the load is shared.", {"{{instance}}": "trackmatch_live_tracks"}),
        graph("Memory", "Resident.", {"{{instance}}": f"process_resident_memory_bytes{_WORKERS}"}, "bytes"),
        graph(
            "CPU",
            "Share of one core. A worker matches on one thread, so add workers well before 100%.",
            {"{{instance}}": f"rate(process_cpu_seconds_total{_WORKERS}[$__rate_interval])"},
            "percentunit",
        ),
    ],
    "Exactly once": [
        graph(
            "Commits and aborts",
            "Transactions a second. An abort loses nothing, and is routine in a rebalance.",
            {"commits": rate("commits_total"), "aborts": rate("aborts_total")},
        ).span(6),
        graph(
            "Rebalances and restores",
            "These should come only when a worker starts or stops.",
            {"rebalances": _events("rebalances_total"), "restores": _events("restore_seconds_count")},
        ).span(6),
        graph(
            "Restore time",
            "The mean since each worker started. Matching of the restored partitions waits this long.",
            {"{{instance}}": "trackmatch_restore_seconds_sum / trackmatch_restore_seconds_count"},
            "s",
        ).span(6),
        graph("State written", "To the state topic.", {"state": rate("state_bytes_total")}, "Bps").span(6),
    ],
}
