#import "/audit/paper.typ": *
#show: paper.with(title: "Incident dossier " + data.id, footer: [Incident #data.id · made #data.made])

#title[Incident dossier]
#text(size: 14pt, data.title)

#values(..data.facts)

= Deadline
#text(fill: if data.tone == "plain" { ink } else { tones.at(data.tone) }, strong(data.deadline + "."))

#data.duty

= What happened
#if data.description == "" [No description was given.] else { data.description }

= History and notes
#for told in data.history {
  block(sticky: true, above: 1.1em, below: 0.55em)[*#told.what* #h(0.5em) #small[#told.time · #told.who]]
  if told.facts != "" { block(spacing: 0.55em, text(fill: muted, told.facts)) }
  if told.text != "" { block(spacing: 0.55em, told.text) }
}

= Evidence
#if data.evidence == () [No run or event has been added.] else [
  #table(columns: (1fr, auto), table.header[*Run or event*][*Hold*], ..data.evidence.flatten())

  == Versions in force
  #block(breakable: false, values(..data.versions))
  #small[Policy 0 means that none had been published. A flow's version is a hash of its source.]

  == Events in order
  #if data.count > data.events.len() [These are the first #data.events.len() of #data.count events. `events.zip` has them all.]
  #set text(size: 9pt)
  #table(
    columns: (auto, auto, 1fr, 18%),
    table.header[*Time (UTC)*][*Stream, number*][*Event*][*By*],
    ..data.events.flatten(),
  )
]

= Checking this dossier
`events.zip` holds the events of the incident, its evidence and its holds, and the policies published until then, with their content unless it was erased. Anyone with the log's verifier key can check offline that each is in the sealed log, unchanged:

#raw("oversight audit verify events.zip --key KEY", block: true)

The export is filtered, so it cannot prove that nothing was left out, and the check does not cover this PDF. Severity and the times of awareness and of reports are what staff recorded. A log cannot show how serious an incident was, what caused it, or that a report was received.
