"""How good are the ETAs, and is the arrivals stage keeping up?"""

from deploy.grafana.panels import Panel, graph, rate


def _by_horizon(series: str) -> str:
    """Over an hour, since an ETA is scored only when the vehicle arrives, and a small fleet gives few in a minute."""
    return f"sum by (horizon) (rate(trackmatch_arrivals_{series}[1h]))"


_SCORED = _by_horizon("etas_scored_total")
_ACCURATE = _by_horizon('etas_scored_total{result="accurate"}')

ROWS: dict[str, list[Panel]] = {
    "Arrivals": [
        graph(
            "ETA accuracy",
            "The share of the last hour's ETAs within the ETA Accuracy Benchmark's window, by time to the arrival.",
            {"{{horizon}}": f"{_ACCURATE} / {_SCORED}"},
            "percentunit",
        ).max(1),
        graph(
            "ETA error",
            "The mean distance in time between an ETA and the arrival, over the last hour.",
            {"{{horizon}}": f"{_by_horizon('eta_absolute_error_seconds_total')} / {_SCORED}"},
            "s",
        ),
        graph(
            "ETAs that missed",
            "The share for which the vehicle came too early, so that a rider missed it, or too late.",
            {
                "{{result}}": "sum by (result) "
                '(rate(trackmatch_arrivals_etas_scored_total{result!="accurate"}[1h])) '
                "/ scalar(sum(rate(trackmatch_arrivals_etas_scored_total[1h])))"
            },
            "percentunit",
        ),
        graph(
            "Vehicles",
            "With ETAs and a scheduled trip, with ETAs only, or with neither.",
            {"{{has}}": "sum by (has) (trackmatch_arrivals_vehicles)"},
        ),
        graph(
            "Arrival messages",
            "Published a second, and the points that were of no use.",
            {
                "{{type}}": rate("arrivals_messages_total", by="type"),
                "unusable points": rate("arrivals_unusable_points_total"),
            },
        ),
        graph("Arrivals lag", "Points that are still to be taken in.", {"lag": "sum(trackmatch_arrivals_lag_records)"}),
    ]
}
