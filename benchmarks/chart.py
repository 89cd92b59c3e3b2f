"""The one chart: grouped bars of ratios, as an SVG that reads on a light and on a dark page."""

import math

COLOURS = ["#3d8bd4", "#3db46e", "#b06ad4", "#d49a3d", "#d4603d"]
LEFT, WIDTH, BAR = 80, 560, 13


def bar_chart(title, ratios):
    """`ratios[group][series]`, on a logarithmic axis from 1."""
    most = 10 ** math.ceil(math.log10(max(ratio for group in ratios.values() for ratio in group.values())))

    def x(ratio):
        return round(LEFT + WIDTH * math.log(ratio) / math.log(most))

    parts, y = [f'<text x="0" y="14" font-weight="600">{title}</text>'], 55
    for index, series in enumerate(next(iter(ratios.values()))):
        parts.append(f'<rect x="{LEFT + 110 * index}" y="28" width="10" height="10" fill="{COLOURS[index]}"/>')
        parts.append(f'<text x="{LEFT + 110 * index + 15}" y="38">{series}</text>')
    for name, group in ratios.items():
        parts.append(f'<text x="0" y="{y + BAR * len(group) // 2 + 4}">{name}</text>')
        for colour, ratio in zip(COLOURS, group.values(), strict=False):
            start, end = sorted([LEFT, x(ratio)])
            parts.append(f'<rect x="{start}" y="{y}" width="{end - start}" height="{BAR - 2}" fill="{colour}"/>')
            parts.append(f'<text x="{end + 5}" y="{y + BAR - 4}">{ratio:.1f}x</text>')
            y += BAR
        y += 12
    for tick in (10**power for power in range(round(math.log10(most)) + 1)):
        parts.insert(0, f'<path d="M{x(tick)} 50V{y}" stroke="#8886"/>')
        parts.append(f'<text x="{x(tick)}" y="{y + 14}" text-anchor="middle">{tick}x</text>')
    size = f'width="{LEFT + WIDTH + 50}" height="{y + 20}"'
    style = 'font-family="sans-serif" font-size="12" fill="#7d7d7d"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>", ""])
