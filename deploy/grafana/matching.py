"""How well do objects match the queries, and how much work does the search save?"""

from deploy.grafana.panels import Panel, bars, distribution, graph, quantiles, rate

_CANDIDATES, _DTW_RUNS = rate("candidates_total"), rate("dtw_runs_total")


def _pruned(stage: str) -> str:
    return rate(f'candidates_pruned_total{{stage="{stage}"}}')


ROWS: dict[str, list[Panel]] = {
    "Verdicts": [
        graph(
            "Objects by verdict",
            "Following one query, ambiguous between several, or off route.",
            {"{{verdict}}": "sum by (verdict) (trackmatch_objects)"},
        ),
        bars(
            "Busiest routes",
            "Objects that follow a query alone. Each worker reports its own ten busiest, so a sum can fall short.",
            {"{{query}}": "sort_desc(topk(10, sum by (query) (trackmatch_route_followers)))"},
        ).display_name("${__field.labels.query}"),  # or Grafana leaves a lone bar unnamed
        graph(
            "Reports with a match",
            "The share of live reports with a query within max_distance.",
            {"matched": f"{rate('reports_matched_total')} / {rate('searches_total')}"},
            "percentunit",
        ).max(1),
        graph(
            "Detours",
            "Objects a minute that turned off in mid-route. A rise suggests a closed road or an outdated route.",
            {"detours": f"60 * {rate('detours_total')}"},
        ).span(24),
    ],
    "Best match": [
        distribution("Distance", "Of each report's nearest query.", "match_distance_meters", "lengthm"),
        graph("Distance quantiles", "Of each report's nearest query.", quantiles("match_distance_meters"), "lengthm"),
        distribution("Similarity", "Of each report's nearest query.", "match_similarity", "none"),
    ],
    "Search": [
        bars(
            "Pruning funnel",
            "Candidates a second that reach each stage. A candidate is sixteen neighbouring stretches of a query.",
            {
                "proposed": _CANDIDATES,
                "past the end points": f"{_CANDIDATES} - {_pruned('end_points')}",
                "past LB_Rotation": _DTW_RUNS,
                "DTW run to its end": f"{_DTW_RUNS} - {_pruned('dtw_abandoned')}",
            },
        ).span(12),
        graph(
            "Pruning ratio",
            "The share of proposed candidates that needed no DTW. What the index never proposes is not counted.",
            {"pruned": f"1 - {_DTW_RUNS} / {_CANDIDATES}"},
            "percentunit",
        )
        .max(1)
        .span(12),
        graph(
            "Tightness",
            "The lower bound as a share of the distance, for DTWs run to their end. A higher one prunes more.",
            {"tightness": f"{rate('bound_tightness_sum')} / {rate('bound_tightness_count')}"},
            "percentunit",
        ).max(1),
        graph(
            "Bounds",
            "LB_Rotation sums a second: updated from the last report, or summed afresh.",
            {"{{kind}}": rate("bounds_total", by="kind")},
        ),
        graph(
            "Passes refused",
            "A second. Each may be a `completed` message that never comes: raise max_passes.",
            {"refused": rate("passes_refused_total")},
        ),
    ],
}
