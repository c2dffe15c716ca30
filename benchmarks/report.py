"""Figures as a markdown table and as a bar chart."""

from html import escape


def number(value):
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"


def table(title, columns):
    """`columns` maps each heading to that column's figures by row."""
    rows = dict.fromkeys(row for figures in columns.values() for row in figures)
    lines = [f"| {title} | {' | '.join(columns)} |", "|---" + "|--:" * len(columns) + "|"]
    lines += [f"| {row} | {' | '.join(number(figures.get(row)) for figures in columns.values())} |" for row in rows]
    print("\n".join(lines), end="\n\n", flush=True)


def chart(columns, rows):
    """An SVG with a panel of bars for each of `rows`. The first column is set apart."""
    height = 40 + 22 * len(columns)
    shapes = []
    for panel, row in enumerate(rows):
        left, top = 16 + panel % 2 * 420, 26 + panel // 2 * height
        shapes.append(f'<text x="{left}" y="{top}" font-weight="600">{escape(row)}</text>')
        most = max(figures[row] for figures in columns.values()) or 1
        for place, (name, figures) in enumerate(columns.items()):
            y, width = top + 10 + 22 * place, max(200 * figures[row] / most, 1)
            colour = "#b4bcc2" if place else "#1f7a6d"
            shapes += [
                f'<text x="{left}" y="{y + 12}">{escape(name)}</text>',
                f'<rect x="{left + 140}" y="{y}" width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{left + 146 + width:.1f}" y="{y + 12}">{number(figures[row])}</text>',
            ]
    size = f'width="850" height="{(len(rows) + 1) // 2 * height + 10}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
