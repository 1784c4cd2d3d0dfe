#import "/audit/paper.typ": *
#let reference = t("Reference %(reference)s", reference: data.reference)
#show: paper.with(title: t("How your matter was handled"), footer: reference)

#let excerpt(label, words) = block(
  width: 100%,
  spacing: 0.7em,
  inset: (left: 8pt, y: 3pt),
  stroke: (left: 1.5pt + tones.plain),
  [#small(label) \ #words],
)
#let texts(part) = {
  for each in part.texts { excerpt(each.label, each.text) }
  if part.erased { par(text(fill: muted)[#t("Content of this part has been erased.")]) }
}

#title()
#small[#reference · #t("made %(made)s", made: data.made)]

#data.introduction

= #t("In short")
#data.roles.join(" ")

= #t("What was asked")
#t("The process “%(process)s” was started on %(started)s.", process: data.process, started: data.started)
#texts(data.request)

= #t("What happened, and who decided")
#if data.gap != "" { par(text(fill: muted, data.gap)) }
#if data.steps == () [#t("The record has no step that concerns you.")]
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

= #t("The outcome")
#data.ending
#if data.actions == () [#t("None of the steps above changed anything.")] else { list(..data.actions) }
#texts(data.result)

= #t("What this cannot show")
#list(..data.limits)

= #t("If you disagree")
#list(..data.contest)
#excerpt(t("Whom to contact"), data.contact)
