"""Draws the jobs' times, as multiples of runc's, in SVG."""

COLOURS = {"picket": "#2f6fce", "runsc": "#b0b8c1"}
LEFT, TOP, WIDTH, ROW, BAR = 80, 52, 560, 34, 13


def draw(table):
    ratios = {name: table.ratios(name, "runc") for name in COLOURS}
    scale = WIDTH / max([1, *(value for values in ratios.values() for value in values if value)])
    height = TOP + ROW * len(table.rows) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{height}" '
             'font-family="sans-serif" font-size="12" fill="#1c2128">',
             '<rect width="100%" height="100%" fill="#fff"/>',
             f'<text x="{LEFT}" y="20" font-size="14">Time as a multiple of runc\'s (shorter is better)</text>']
    for place, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + 80 * place
        parts.append(f'<rect x="{x}" y="30" width="10" height="10" fill="{colour}"/>'
                     f'<text x="{x + 15}" y="39">{name}</text>')
        for row, value in enumerate(ratios[name]):
            y = TOP + ROW * row + BAR * place
            if value:
                parts.append(f'<rect x="{LEFT}" y="{y}" width="{value * scale:.1f}" height="{BAR - 1}" '
                             f'fill="{colour}"/><text x="{LEFT + max(value, 1) * scale + 5:.1f}" '
                             f'y="{y + BAR - 3}" font-size="11">{value:.2f}</text>')
    for row, job in enumerate(table.rows):
        parts.append(f'<text x="{LEFT - 8}" y="{TOP + ROW * row + BAR + 4}" text-anchor="end">{job}</text>')
    parts.append(f'<path d="M{LEFT + scale:.1f} {TOP - 4}V{height - 10}" stroke="#1c2128" '
                 'stroke-dasharray="2 3"/></svg>\n')
    return "\n".join(parts)
