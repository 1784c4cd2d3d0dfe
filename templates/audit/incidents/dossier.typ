#import "/audit/paper.typ": *
#show: paper.with(
  title: t("Incident dossier") + " " + data.id,
  footer: [#t("Incident %(id)s", id: data.id) · #t("made %(made)s", made: data.made)],
)

#title(t("Incident dossier"))
#text(size: 14pt, data.title)

#values(..data.facts)

= #t("Deadline")
#text(fill: if data.tone == "plain" { ink } else { tones.at(data.tone) }, strong(data.deadline + "."))

#data.duty

= #t("What happened")
#if data.description == "" [#t("No description was given.")] else { data.description }

= #t("History and notes")
#for told in data.history {
  block(sticky: true, above: 1.1em, below: 0.55em)[*#told.what* #h(0.5em) #small[#told.time · #told.who]]
  if told.facts != "" { block(spacing: 0.55em, text(fill: muted, told.facts)) }
  if told.text != "" { block(spacing: 0.55em, told.text) }
}

= #t("Evidence")
#if data.evidence == () [#t("No run or event has been added.")] else [
  #table(columns: (1fr, auto), table.header[#strong(t("Run or event"))][#strong(t("Legal hold"))], ..data.evidence.flatten())

  == #t("Versions in force")
  #block(breakable: false, values(..data.versions))
  #small(t("Policy 0 means that none had been published. A flow's version is a hash of its source."))

  == #t("Events in order")
  #if data.count > data.events.len() {
    t("These are the first %(shown)s of %(count)s events. %(file)s has them all.", shown: str(data.events.len()), count: str(data.count), file: `events.zip`)
  }
  #set text(size: 9pt)
  #table(
    columns: (auto, auto, 1fr, 18%),
    table.header[#strong(t("Time (UTC)"))][#strong(t("Stream, number"))][#strong(t("Event"))][#strong(t("Actor"))],
    ..data.events.flatten(),
  )
]

= #t("Checking this dossier")
#t("%(file)s holds the events of the incident, its evidence and its holds, and the policies published until then, with their content unless it was erased. Anyone with the log's verifier key can check offline that each is in the sealed log, unchanged:", file: `events.zip`)

#raw("oversight audit verify events.zip --key KEY", block: true)

#t("The export is filtered, so it cannot prove that nothing was left out, and the check does not cover this PDF. Severity and the times of awareness and of reports are what staff recorded. A log cannot show how serious an incident was, what caused it, or that a report was received.")
