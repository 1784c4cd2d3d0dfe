// What all PDFs share. A document starts with `#show: paper.with(title: …)` and reads `data`.
// Strings from `data` are placed as they are, and never passed to `eval`.

#let data = json(bytes(sys.inputs.data))
#let catalogue = json(bytes(sys.inputs.words))

// The translation of a literal string. Named arguments fill its placeholders, as in `%(name)s`.
#let t(message, ..values) = {
  let parts = catalogue.translations.at(message).split(regex(`%\(|\)s`.text))
  parts.enumerate().map(((place, part)) => if calc.odd(place) { values.at(part) } else { part }).join()
}

#let ink = rgb("#1a1c23")
#let muted = rgb("#5b6170")
#let rule = 0.5pt + rgb("#d5d8e0")
#let accent = rgb("#434dc4")
#let tones = (
  good: rgb("#17663a"),
  warn: rgb("#9a6100"),
  bad: rgb("#ad2222"),
  info: rgb("#2451b2"),
  plain: rgb("#858b99"),
)

#let small(body) = text(size: 8.5pt, fill: muted, body)

// Labelled values, from (label, value) pairs.
#let values(..pairs) = table(
  columns: (32%, 1fr),
  ..pairs.pos().map(((label, value)) => (text(fill: muted)[#label], [#value])).flatten(),
)

#let paper(title: "", footer: "", body) = {
  set document(title: title)
  // This font is built into typst, so pages break alike on every machine.
  set text(font: "Libertinus Serif", size: 10.5pt, lang: catalogue.language, fill: ink)
  set par(leading: 0.58em, spacing: 0.85em)
  set page(
    paper: "a4",
    margin: (x: 22mm, top: 20mm, bottom: 22mm),
    footer: context small(grid(
      columns: (1fr, auto),
      gutter: 1em,
      footer,
      t("Page %(page)s of %(pages)s", page: counter(page).display(), pages: str(counter(page).final().first())),
    )),
  )
  set table(stroke: (x, y) => (bottom: rule), inset: (left: 0pt, right: 6pt, y: 4pt))
  set list(marker: text(fill: muted)[•], spacing: 0.7em)
  show std.title: set text(size: 22pt, weight: "semibold")
  show heading: set text(weight: "semibold")
  show heading.where(level: 1): set text(size: 15pt)
  show heading.where(level: 1): set block(above: 1.7em, below: 0.8em)
  show heading.where(level: 2): set text(size: 12pt)
  show heading.where(level: 3): set text(size: 10pt, fill: muted)
  show link: set text(fill: accent)
  // A hash or a pasted token has nowhere to break, and would run off the page.
  show regex("[!-~]{40,}"): word => word.text.clusters().chunks(8).map(part => box(part.join())).join()
  body
}
