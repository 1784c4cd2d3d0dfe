#import "/audit/paper.typ": *
#import "/audit/reports/attention.typ": attention, listing
#import "/oversight/register/report.typ": register

#show: paper.with(
  title: t("AI Act report") + ", " + data.period,
  footer: [#t("AI Act report") · #data.period · #if "size" in data.seal { t("Seal of %(count)s entries", count: str(data.seal.size)) } else [#t("No seal")]],
)

#let linked(path, body) = if data.site != "" and path != "" { link(data.site + path, body) } else { body }
#let number(each) = linked(each.link, text(number-width: "tabular", each.shown))
#let named(each) = [#each.label#if each.installation [ #small(t("whole installation"))]]
#let said(each) = [#each.text#if data.site != "" and each.link != "" [ #linked(each.link)[#t("Event")]]]
#let head(..cells) = table.header(..cells.pos().map(small))
#let caption(words) = block(sticky: true, above: 1.2em, below: 0.6em, text(weight: "semibold", words))

#let missing(items) = block(
  width: 100%,
  fill: rgb("#fdf6e6"),
  stroke: (left: 2pt + tones.warn),
  inset: (x: 8pt, y: 6pt),
  list(..items),
)

#let figures(rows) = table(
  columns: (1fr, auto),
  align: (left, right),
  inset: (x: 0pt, y: 3pt),
  stroke: (x, y) => if y > 0 { (top: rule) },
  ..rows.map(each => (named(each), number(each))).flatten(),
)

// The numbers stay outside the drawing, where they are text and links.
#let bars(chart) = block(above: 1.4em, breakable: false, {
  caption(chart.title)
  let height = 14pt
  let rows(cell) = grid(columns: 100%, rows: height, align: horizon, ..chart.bars.map(cell))
  grid(
    columns: (64mm, 14mm, 1fr),
    column-gutter: 8pt,
    grid.cell(colspan: 2, table(
      columns: (1fr, auto),
      rows: height,
      align: (left + horizon, right + horizon),
      inset: 0pt,
      stroke: none,
      ..chart.bars.map(bar => (bar.label, number(bar))).flatten(),
    )),
    figure(alt: chart.alt, rows(bar => align(left, rect(
      width: bar.share * 1%,
      height: 8pt,
      fill: tones.at(bar.tone),
    )))),
  )
})

#let trend(chart) = block(above: 1.4em, breakable: false, {
  caption(chart.title)
  let column(each) = stack(
    dir: btt,
    ..each.stack.map(part => rect(
      width: 7mm,
      height: part.share * 0.28mm,
      fill: tones.at(part.tone),
    )),
    3pt,
    small(each.total),
  )
  figure(alt: chart.alt, {
    grid(
      columns: (1fr,) * chart.columns.len(),
      align: center + bottom,
      ..chart.columns.map(column),
      grid.hline(stroke: rule),
      ..chart.columns.map(each => pad(top: 4pt, text(size: 7.5pt, fill: muted, each.label))),
    )
    chart.legend.map(each => [#box(square(size: 6pt, fill: tones.at(each.tone))) #small(each.label)]).join(h(1.2em))
  })
})

#let counts(first, labels, rows) = table(
  columns: (1fr, ..labels.map(_ => 42mm)),
  align: (left, ..labels.map(_ => right)),
  inset: (x: 0pt, y: 3pt),
  head(first, ..labels),
  ..rows.map(((name, cells)) => (name, ..cells.map(number))).flatten(),
)

#let attested(each) = [
  #each.statement \
  #small[#t("Dated %(date)s", date: each.date)#if each.reference != "" [ · #each.reference] · #linked(each.link)[#t("Recorded on %(recorded)s", recorded: each.recorded)]]
]

#let duty-parts(each) = {
  heading(level: 2)[#each.paragraph #each.title]
  block(sticky: true)[#each.duty \ #small[#each.owed #each.ours]]
  let (control, staff) = (t("Control in force"), t("Attested by staff"))
  let controls = each.controls.map(said).join(parbreak())
  let rows = (
    (control, if controls == none [#t("None in Oversight.")] else { controls }),
    (t("Figures"), if each.figures == () [#t("The log has no events for this duty.")] else {
      pad(y: -3pt, figures(each.figures))
    }),
    ..each.attestations.map(one => (staff, attested(one))),
    ..if each.missing != () { ((t("Missing"), missing(each.missing)),) },
    (t("A log cannot show"), each.cannot),
  )
  set text(size: 9.5pt)
  table(
    columns: (30mm, 1fr),
    inset: (x: 0pt, y: 5pt),
    stroke: (x, y) => (top: rule),
    ..rows
      .map(((label, body)) => (
        text(fill: muted, label),
        // Only what staff or a deploy wrote can be longer than a page.
        table.cell(breakable: label in (control, staff), body),
      ))
      .flatten(),
  )
}

// A duty stays on one page unless that would leave too much of the page before it empty.
#let duty(each) = context {
  let parts = duty-parts(each)
  block(above: 1.5em, breakable: measure(parts, width: 166mm).height > 110mm, parts)
  for one in each.tables { listing(one, caption) }
  if each.attention != none { attention(each.attention, caption, bars, trend) }
}

// The summary must stay on one page, so the annex has the full list of flows.
#let brief(words) = if words.clusters().len() > 150 { words.clusters().slice(0, 150).join() + "…" } else { words }

#title(t("AI Act report"))
#text(size: 12pt)[#if data.record.system != "" [#data.record.system · ]#data.period] \
#text(size: 12pt, brief(data.flows)) \
#small(if data.unfinished {
  t("Counted on %(made)s, before the period was over", made: data.made)
} else { t("Counted on %(made)s", made: data.made) })

#block(above: 1.2em, heading(t("Summary")))
#grid(
  columns: (1fr,) * data.headline.len(),
  column-gutter: 8pt,
  fill: rgb("#f4f5f8"),
  inset: 7pt,
  ..data.headline.map(each => [#text(size: 17pt, number(each)) \ #text(size: 8.5pt, named(each))]),
)
#bars(data.calls)

#caption(t("The articles"))
#{
  set text(size: 9.5pt)
  table(
    columns: (12mm, 1fr, 22mm, 22mm, 14mm, 12mm),
    align: (left, left, left, left, right, right),
    inset: (x: 0pt, y: 3.5pt),
    head[#t("Article")][#t("Subject")][#t("Owed by")][#t("Ours")][#t("Missing")][#t("Page")],
    ..data.articles
      .map(each => {
        let place = label("article-" + str(each.number))
        (
          [#each.number],
          link(place, each.title),
          each.owed_by,
          each.ours,
          [#each.missing],
          context counter(page).display(at: place),
        )
      })
      .flatten(),
  )
}

#caption(t("What is missing"))
#text(size: 9.5pt, if data.gaps == () [#t("Nothing that Oversight looks for. Each article says what a log cannot show.")] else {
  missing((..data.gaps, ..if data.more_gaps > 0 { (t("And %(more_gaps)s more, under the articles.", more_gaps: str(data.more_gaps)),) }))
})
#small(data.caveat)

#pagebreak()
= #t("The system's record")
#values(..data.record.rows)
#if data.record.changed != none { small[#t("As staff state it.") #said(data.record.changed)] }
#if data.record.missing != () { missing(data.record.missing) }

== #t("Models that the log shows, by requests")
#if data.record.models == () [#t("No model was asked.")] else { figures(data.record.models) }

== #t("Attestations")
#if data.record.attestations == () [#t("Nothing is attested.")] else {
  values(..data.record.attestations.map(each => (t("Article %(paragraph)s", paragraph: each.paragraph), attested(each))))
}

#register(data.register, missing)

#for article in data.articles {
  [#heading(t("Article %(number)s: %(title)s", number: str(article.number), title: article.title))#label("article-" + str(article.number))]
  block(sticky: true, small(article.applies))
  if article.bars != none { bars(article.bars) }
  if article.trend != none {
    trend(article.trend)
    let busy = article.trend.columns.filter(each => each.total != "0")
    set text(size: 9.5pt)
    if busy != () {
      counts(t("From"), article.trend.legend.map(each => each.label), busy.map(each => (each.day, each.stack)))
    }
  }
  if article.teams != none {
    caption(t("Decisions by team"))
    set text(size: 9.5pt)
    let rows = article.teams.rows
    if rows == () [#t("No team is large enough to be shown apart.") ] else {
      counts(t("Team"), rows.first().cells.map(each => each.label), rows.map(each => (each.name, each.cells)))
    }
    small(article.teams.note)
  }
  article.duties.map(duty).join()
}

= #t("Annex")
== #t("What is counted")
#list(..data.counted)
#if data.site == "" [#t("The report's page in Oversight leads from each figure to its events.")] else [
  #t("Each figure is a link to its events, for those who can sign in at %(site)s.", site: link(data.site))
]

== #t("When the duties apply")
#data.dates

== #t("The policy at the end of the period")
#if data.policy == () [#t("No policy had been published.")]
#for layer in data.policy [
  #block(sticky: true)[#strong(layer.title). #said(layer.published)]
  #list(..layer.rules)
]

== #t("The seal that this report rests on")
#if "fault" in data.seal { missing((t("There is none.") + " " + data.seal.fault,)) } else [
  #t("Only the %(count)s entries under this seal were counted. A seal is a signed head of the log's Merkle tree. An export of the whole log can be verified offline against it, with the key below. The seal is attached to this file as seal.txt. Get that key by a route of your own: this document is not itself signed.", count: str(data.seal.size))

  #pdf.attach("/seal.txt", bytes(data.seal.note), mime-type: "text/plain", description: t("The seal"))
  #set text(font: "DejaVu Sans Mono", size: 7.5pt)
  #block(breakable: false, width: 100%, fill: rgb("#f4f5f8"), inset: 8pt, data.seal.note.trim())
  #block(breakable: false, width: 100%, fill: rgb("#f4f5f8"), inset: 8pt, data.seal.key)
]
