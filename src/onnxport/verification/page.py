"""The report: one page of HTML that loads nothing and runs nothing."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from onnxport.base.text import printable
from onnxport.verification.results import Step, Verification, conclusion, remarks, table

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --faint: light-dark(#5b6470, #a3acb8);
  --match: light-dark(#17753b, #5fd08a); --mismatch: light-dark(#c02626, #ff8080);
  --inconclusive: light-dark(#96610a, #eab84d); --accumulated: light-dark(#2563c9, #7db0ff);
  --alone: light-dark(#d9730d, #ffab57); --in_file: light-dark(#8547bd, #c9a0f0) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.35rem; margin-bottom: .2rem } h2 { font-size: 1.1rem; margin-top: 2rem }
h1, p, dd, td:first-child, td.name { overflow-wrap: anywhere }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .7rem; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap;
  font-variant-numeric: tabular-nums }
th:first-child, td:first-child, .name { text-align: left; white-space: normal; min-width: 8rem }
dl { display: grid; grid-template-columns: auto 1fr; gap: .1rem 1rem; font-family: ui-monospace, monospace }
dd { margin: 0 } dt, .faint { color: var(--faint) }
.match, .mismatch, .inconclusive { font-weight: 600 }
.match { color: var(--match) } .mismatch { color: var(--mismatch) }
.inconclusive { color: var(--inconclusive) }
.accumulated { color: var(--accumulated) } .alone { color: var(--alone) } .in_file { color: var(--in_file) }
svg { width: 100%; min-width: 40rem } svg text { font-size: 12px; fill: var(--faint) }
polyline, circle.in_file { fill: none; stroke: currentColor; stroke-width: 1.3 }
path.mismatch { stroke: currentColor; stroke-dasharray: 4 3 }
svg .mismatch, circle.alone { fill: currentColor } .grid { stroke: var(--line) }
summary { cursor: pointer; margin-top: 1rem }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 960, 340, 50, 945, 26, 300
# The powers of ten at the ends of the error's axis. Errors beyond them are drawn there.
_LOWEST, _HIGHEST = -9, 1


def _text(text: str) -> str:
    return escape(printable(text))


def render(result: Verification, steps: Sequence[Step], title: str) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_text(title)}</h1>",
        f'<p class="{result.verdict}">{_text(conclusion(result))}</p>',
    ]
    if result.outputs:
        parts += ["<h2>Outputs</h2>", _table(table(result.outputs), names=1, has_verdicts=True)]
    parts += [f'<p class="faint">{_text(note)}</p>' for note in remarks(result)]
    if found := result.diagnosis:
        facts = [*(("operand", x) for x in found.operands), *found.attributes.items()]
        listed = "".join(f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>" for name, value in facts)
        parts.append(f"<h2>Cause</h2><p>{_text(found.explanation)}</p><dl>{listed}</dl>")
    if steps:
        marked = next(
            (k for k, x in enumerate(steps) if found and (x.op, x.name) == (found.op, found.name)), None
        )
        rows = [[x.op, x.tensor, *map(_number, (x.alone, x.accumulated, x.in_file))] for x in steps]
        parts += [
            "<h2>Error along the graph</h2><p>The largest error of each tensor, as a share of its scale: "
            '<span class="alone">&#9679; of the operator alone</span>, given the framework\'s operands; '
            '<span class="accumulated">&#9473; accumulated</span> from the inputs on; and '
            '<span class="in_file">&#9675; in the ONNX file</span>, where that still has the tensor.</p>',
            f'<div class="scroll"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Errors">',
            *_plot(steps, marked),
            f"</svg></div><details><summary>All {len(steps)} tensors</summary>",
            _table([["operator", "tensor", "alone", "accumulated", "in the file"], *rows], names=2),
            "</details>",
        ]
    return "\n".join([*parts, "</html>\n"])


def _number(error: float | None) -> str:
    return "-" if error is None else f"{error:.2g}"


def _table(rows: Sequence[Sequence[str]], names: int, has_verdicts: bool = False) -> str:
    """The first `names` columns hold names, and the last may hold verdicts."""

    def line(tag: str, row: Sequence[str]) -> str:
        kinds = ["name"] * names + [""] * (len(row) - names - 1) + [row[-1] if has_verdicts else ""]
        cells = (f'<{tag} class="{kind}">{_text(x)}</{tag}>' for kind, x in zip(kinds, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>\n"

    lines = [line("th", rows[0]), *(line("td", row) for row in rows[1:])]
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'


def _height(error: float) -> str:
    power = min(max(math.log10(error), _LOWEST), _HIGHEST) if error else _LOWEST
    return f"{_BOTTOM - (power - _LOWEST) / (_HIGHEST - _LOWEST) * (_BOTTOM - _TOP):.1f}"


def _plot(steps: Sequence[Step], marked: int | None) -> Iterator[str]:
    places = [_LEFT + (k + 0.5) / len(steps) * (_RIGHT - _LEFT) for k in range(len(steps))]
    for power in range(_LOWEST, _HIGHEST + 1):
        y, label = (
            _height(10.0**power),
            {_LOWEST: "0", 0: "1", _HIGHEST: "&#8805;10"}.get(power, f"1e{power}"),
        )
        yield f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y}" dy="4" text-anchor="end">{label}</text>'
    yield f'<text x="{_LEFT}" y="{_BOTTOM + 26}">inputs</text>'
    yield f'<text x="{_RIGHT}" y="{_BOTTOM + 26}" text-anchor="end">outputs</text>'
    if marked is not None:
        x, anchor = places[marked], "start" if marked < len(steps) / 2 else "end"
        label = _text(f"{steps[marked].op} {steps[marked].name}"[:70])
        yield f'<path class="mismatch" d="M{x:.1f} {_TOP - 6}V{_BOTTOM}"/>'
        yield f'<text class="mismatch" x="{x:.1f}" y="14" text-anchor="{anchor}">{label}</text>'
    points = " ".join(f"{x:.1f},{_height(step.accumulated)}" for x, step in zip(places, steps, strict=True))
    yield f'<polyline class="accumulated" points="{points}"/>'
    radius = 3.5 if len(steps) < 120 else 2
    for x, step in zip(places, steps, strict=True):
        hint = f"<title>{_text(f'{step.op} {step.tensor}: {step.alone:.2g} alone')}</title>"
        if step.in_file is not None:
            where = f'cx="{x:.1f}" cy="{_height(step.in_file)}" r="{radius + 1.5}"'
            yield f'<circle class="in_file" {where}/>'
        where = f'cx="{x:.1f}" cy="{_height(step.alone)}" r="{radius}"'
        yield f'<circle class="alone" {where}>{hint}</circle>'
