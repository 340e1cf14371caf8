#!/usr/bin/env bash
# Prints the README's table of whole jobs as a plot, with a line from proofmill's time to the peer's.
# usage: plot-jobs.sh >docs/jobs.svg
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
awk -F ' *[|] *' '
    # The axis runs from 0.01 s to 100 s.
    function x(seconds) { return 250 + 120 * (log(seconds) / log(10) + 2) }
    function text(at, y, anchor, colour, words) {
        printf "<text x=\"%.0f\" y=\"%d\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", at, y, anchor, colour, words
    }
    function dot(at, y, colour) { printf "<circle cx=\"%.0f\" cy=\"%d\" r=\"5\" fill=\"%s\"/>\n", at, y, colour }

    /^## / { in_speed = $0 == "## Speed" }
    in_speed && $4 + 0 > 0 { gsub("`", ""); job[++jobs] = $2; ours[jobs] = $4; peer[jobs] = $5; theirs[jobs] = $6 }
    END {
        bottom = 30 * jobs + 10
        printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 800 %d\" font-family=\"sans-serif\" font-size=\"12\">\n", bottom + 24
        print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>"
        for (power = -2; power <= 2; power++) {
            printf "<path d=\"M%.0f 6V%d\" stroke=\"#e4e4e4\"/>\n", x(10 ^ power), bottom
            text(x(10 ^ power), bottom + 16, "middle", "black", 10 ^ power " s")
        }
        for (row = 1; row <= jobs; row++) {
            y = 30 * row - 4; from = x(ours[row]); to = x(theirs[row]); gain = theirs[row] / ours[row]
            text(6, y + 4, "start", "black", job[row])
            printf "<path d=\"M%.0f %dH%.0f\" stroke=\"#888\"/>\n", from, y, to
            dot(from, y, "#0072b2"); dot(to, y, "#d55e00")
            text(from - 9, y + 4, "end", "#0072b2", "proofmill")
            text((from + to) / 2, y - 5, "middle", "black", sprintf(gain < 10 ? "%.1f×" : "%.0f×", gain))
            text(to + 9, y + 4, "start", "#d55e00", peer[row])
        }
        print "</svg>"
    }
' README.md
