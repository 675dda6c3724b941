#include "graph.h"

#include <stdlib.h>

#include "text.h"

/* A row's horizontal line runs from lane `left` to lane `right`, through the version's own. */
struct junction {
    size_t own;
    size_t left;
    size_t right;
};

/* The first lane, at or after `from`, that leads to `version`. Returns the number of lanes if there
 * is none. */
static size_t find_lane(const struct graph *graph, size_t from, uint64_t version) {
    while (from < graph->count && graph->lanes[from] != version) from++;
    return from;
}

static size_t take_lane(struct graph *graph, const cairn_version_info *version) {
    size_t lane = 0;
    if (!version->on_line) {
        lane = find_lane(graph, 1, version->version);
        if (lane >= graph->count) lane = find_lane(graph, 1, 0);
    }
    while (lane >= graph->count) {
        graph->lanes = must(reallocarray(graph->lanes, graph->count + 1, sizeof *graph->lanes));
        graph->lanes[graph->count++] = 0;
    }
    return lane;
}

static const char *lane_glyph(const struct graph *graph, size_t lane, struct junction junction,
                              const cairn_version_info *version) {
    if (lane == junction.own) {
        if (version->is_head) return glyph("◉", "@");
        return version->has_data ? glyph("●", "*") : glyph("○", "o");
    }
    bool in_use = graph->lanes[lane] != 0;
    if (lane < junction.left || lane > junction.right) return in_use ? glyph("│", "|") : " ";
    if (lane == junction.left) return glyph("├", "|");
    if (lane == junction.right) return glyph("╯", "'");
    if (graph->lanes[lane] == version->version) return glyph("┴", "'");
    return in_use ? glyph("│", "|") : glyph("─", "-");
}

char *graph_draw(struct graph *graph, const cairn_version_info *version) {
    size_t own = take_lane(graph, version);
    struct junction junction = {own, own, own};
    size_t to_parent = find_lane(graph, 0, version->parent);
    if (version->parent != 0 && to_parent < own) junction.left = to_parent;
    size_t last = own;
    for (size_t lane = own + 1; lane < graph->count; lane++) {
        if (graph->lanes[lane] == version->version) junction.right = lane;
        if (graph->lanes[lane] != 0) last = lane;
    }

    struct builder row;
    builder_begin(&row);
    for (size_t lane = 0; lane <= last; lane++) {
        bool joined = lane > junction.left && lane <= junction.right;
        builder_add(&row, joined ? glyph("─", "-") : " ", "%s",
                    lane_glyph(graph, lane, junction, version));
        if (graph->lanes[lane] == version->version) graph->lanes[lane] = 0;
    }
    graph->lanes[own] = junction.left < own ? 0 : version->parent;
    return builder_end(&row);
}

void graph_skip(struct graph *graph, const cairn_version_info *version) {
    for (size_t lane = 0; lane < graph->count; lane++) {
        if (graph->lanes[lane] == version->version) graph->lanes[lane] = version->parent;
    }
}

void graph_free(struct graph *graph) {
    free(graph->lanes);
}
