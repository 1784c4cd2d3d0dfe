#import "/audit/paper.typ": *
#show: paper.with(title: "How your matter was handled", footer: [Reference #data.reference])

#let excerpt(label, words) = block(
  width: 100%,
  spacing: 0.7em,
  inset: (left: 8pt, y: 3pt),
  stroke: (left: 1.5pt + tones.plain),
  [#small(label) \ #words],
)
#let texts(part) = {
  for each in part.texts { excerpt(each.label, each.text) }
  if part.erased { par(text(fill: muted)[Content of this part has been erased.]) }
}

#title()
#small[Reference #data.reference · made #data.made]

#data.introduction

= In short
#data.roles.join(" ")

= What was asked
The process “#data.process” was started on #data.started.
#texts(data.request)

= What happened, and who decided
#if data.gap != "" { par(text(fill: muted, data.gap)) }
#if data.steps == () [The record has no step that concerns you.]
#for (number, step) in data.steps.enumerate(start: 1) {
  heading(level: 2)[#number. #step.heading #h(0.5em) #small(text(weight: "regular", step.time))]
  table(
    columns: (22%, 1fr),
    stroke: none,
    inset: (left: 0pt, y: 2.5pt),
    ..step.lines.map(line => (text(fill: if line.tone == "plain" { muted } else { tones.at(line.tone) }, line.by), line.words)).flatten(),
  )
  texts(step)
}

= The outcome
#data.ending
#if data.actions == () [None of the steps above changed anything.] else { list(..data.actions) }
#texts(data.result)

= What this cannot show
#list(..data.limits)

= If you disagree
#list(..data.contest)
#excerpt("Whom to contact", data.contact)
