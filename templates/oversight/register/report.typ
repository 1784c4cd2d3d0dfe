#import "/audit/paper.typ": *

#let control(each) = block(stroke: (left: 1.5pt + tones.plain), inset: (left: 8pt, y: 2pt), {
  [#strong(each.kind): #each.title]
  if each.state != "" [ #text(fill: tones.at(each.tone), weight: "semibold")[(#each.state)]]
  if each.becomes != "" [ \ #t("Now: %(rule)s", rule: each.becomes)]
  [ \ #small(each.fired)]
  if each.gaps != () [ \ #small(t("Not covered") + ":") #each.gaps.join(" · ")]
  if each.uncovered != "" [ \ #small(t("The author adds") + ":") #each.uncovered]
})

#let requirement(each) = {
  block(sticky: each.controls != (), above: 1.3em)[
    #t("Requirement %(number)s", number: str(each.number)) ·
    #text(fill: if each.tone == "plain" { muted } else { tones.at(each.tone) }, weight: "semibold", each.label) \
    #strong(each.text) \
    #small[#each.need. #each.why]
  ]
  each.controls.map(control).join()
}

// The report lends `missing`, which draws a list of warnings.
#let register(section, missing) = {
  heading(t("Control register"))
  block(sticky: true, small(section.note))
  if section.flows == () { t("The register has nothing on these flows.") }
  for flow in section.flows {
    heading(level: 2, flow.name)
    set text(size: 9.5pt)
    let (said, shape) = (flow.autonomy, (t("Shape in the code"), flow.shape))
    if said == none {
      values((t("Reason"), t("Nobody has recorded why it has its autonomy.")), shape)
    } else {
      values(
        ..said.answers,
        (t("Reason"), said.reason),
        (t("Recorded on"), said.recorded),
        (t("Suggested shape"), [#said.suggested \ #small(said.why)]),
        shape,
      )
      if said.objections != () { missing(said.objections) }
    }
    flow.requirements.map(requirement).join()
  }
}
