// The section under Art. 14(4)(b). The report lends the functions that draw its charts.
#import "/audit/paper.typ": *

#let listing(each, caption) = {
  set text(size: 9.5pt)
  caption(each.title)
  // Only a short table moves to the next page with its note.
  block(sticky: each.rows.len() < 10, if each.rows == () { each.empty } else {
    let figures = each.head.slice(1)
    let gap = if figures.len() > 4 { 6pt } else { 14pt }
    table(
      columns: (1fr, ..figures.map(_ => auto)),
      align: (left, ..figures.map(_ => right)),
      inset: (x, y) => (left: if x == 0 { 0pt } else { gap }, right: 0pt, y: 3pt),
      table.header(..each.head.map(small)),
      ..each.rows.flatten(),
    )
  })
  block(small(each.note))
}

#let attention(section, caption, bars, trend) = {
  set text(size: 9.5pt)
  block(sticky: true, above: 1.2em, grid(
    columns: (1fr,) * section.headline.len(),
    column-gutter: 8pt,
    fill: rgb("#f4f5f8"),
    inset: 7pt,
    ..section.headline.map(each => [#text(size: 14pt, each.shown) \ #small(each.label)]),
  ))
  for chart in section.bars {
    block(breakable: false, above: 1.4em, { bars(chart); small(chart.note) })
  }
  section.trends.map(trend).join()
  for each in (section.rules, section.teams, section.drills) { listing(each, caption) }
}
