# Regulation (EU) 2024/1689 in plain words. This is our reading, not legal advice.
# `controls` names functions of controls.py, and `figures` names rows of figures.py.
# `attest` is what staff must attest, because it happens outside the log.
- number: 9
  duties:
    - paragraph: 9(2)
      title: Managing risks continuously
      owed_by: provider
      duty: Identify risks throughout the system's life, also from data on its use, reduce them, and test the measures.
      controls: [policy, guards]
      figures: [denied, guard_objections, runs_denied, runs_failed, policies, proposals_approved, proposals_declined]
      attest: a risk management process is documented and the measures were tested
      cannot: Whether the risk that remains is acceptable. Tests that ran outside Oversight are not in the log.
- number: 12
  duties:
    - paragraph: 12(1)
      title: Recording events automatically
      owed_by: provider
      duty: The system must be able to record events automatically over its lifetime.
      design: A tool's intent is committed to the log before it runs. If the log cannot be written, the tool does not run.
      controls: [sealing]
      figures: [events, runs, model_calls, tool_calls, checks_failed, seals_sent, seals_stamped, seals_failed]
      cannot: Anything that an application did without going through Oversight. A check of the log that passes leaves no event.
    - paragraph: 12(2)
      title: Recording what bears on risk and change
      owed_by: provider
      duty: Record the events needed to recognise a risk or a substantial modification, and to monitor the system in use.
      design: Each call's entry names the version of the policy and of the flow's code, and each decision point names its model.
      figures: [policies, deploys, runs_blocked, runs_failed]
      cannot: Whether a change is substantial. The further records that 12(3) demands of remote biometric identification are not kept.
- number: 13
  duties:
    - paragraph: 13(3)
      title: Instructions for use
      owed_by: provider
      duty: Give deployers instructions that describe, among other things, the measures for human oversight and how to collect, store and read the logs.
      attest: instructions for use exist and were handed over
      cannot: Oversight holds no instructions for your system, and has no evidence that they are adequate or were delivered.
- number: 14
  duties:
    - paragraph: 14(1)
      title: Oversight by people
      owed_by: provider
      duty: Design the system so that people can oversee it effectively while it is in use.
      design: A checkpoint pauses the run until a reviewer decides. Silence and expiry never allow anything, and nobody decides on their own run.
      figures: [asked, asked_plan, asked_action, asked_in_doubt, decided, votes, expired, withdrawn]
      cannot: Whether the oversight was effective. A click does not prove a meaningful review.
    - paragraph: 14(2)
      title: Preventing harm
      owed_by: provider
      duty: Oversight must aim to prevent or reduce risks to health, safety and fundamental rights, including those of foreseeable misuse.
      controls: [guards]
      figures: [rejected, denied, guard_objections]
      cannot: Which harm was avoided, or whether an allowed call did harm.
    - paragraph: 14(3)
      title: Measures that fit the risk
      owed_by: provider
      duty: The measures must fit the risks, the system's autonomy and the context of its use.
      design: Unless a rule says otherwise, reads and reversible tools run, and irreversible ones wait for a reviewer.
      controls: [policy, dials, free_choices]
      figures: [ran_approved, auto_reads, auto_reversible, auto_irreversible, dials]
      cannot: Whether the measures are proportionate.
    - paragraph: 14(4)(a)
      title: Understanding and monitoring
      owed_by: provider
      duty: Overseers can understand what the system can and cannot do, monitor it, and notice anomalies.
      design: Every run has a timeline. A run that departs from its record is blocked, and admins are shown each change to guards or tools.
      figures: [runs_blocked, expired, deploys, deploys_acknowledged]
      cannot: Whether anyone understood what they saw. A reviewer's watching leaves no event.
    - paragraph: 14(4)(b)
      title: Awareness of automation bias
      owed_by: provider
      duty: Overseers stay aware of the tendency to rely on the system's output without checking it.
      design: The review page sets what a model claimed apart from what code established.
      figures: [approved, approved_quickly, edited, rejected]
      attest: overseers were made aware of automation bias
      cannot: Awareness itself. A high rate of approval may mean good proposals or careless review, and a page that is open is not always being read.
    - paragraph: 14(4)(c)
      title: Interpreting the output
      owed_by: provider
      duty: Overseers can interpret the system's output correctly.
      design: A checkpoint records the arguments, the preview and the grounds that were shown. A decision is bound to the arguments and the preview.
      figures: [asked_plan, asked_action]
      cannot: Whether the reviewer interpreted them correctly.
    - paragraph: 14(4)(d)
      title: Declining, overriding and reversing
      owed_by: provider
      duty: Overseers can decide not to use the system, and can disregard, override or reverse its output.
      design: A reviewer can reject with a reason, or change the arguments that a tool declares editable. Calls that have an undo can be reversed.
      figures: [rejected, edited, runs_rejected, undos]
      cannot: Whether an effect was reversed in the world outside.
    - paragraph: 14(4)(e)
      title: Intervening and stopping
      owed_by: provider
      duty: Overseers can intervene, or stop the system so that it comes to rest in a safe state.
      design: No call starts after a run is stopped or an admin halts its flow, and no write during a freeze. A call in flight finishes and is recorded.
      controls: [halts]
      figures: [runs_stopped, halts, freezes, runs_held, late]
      cannot: Whether the state in which it stopped was safe.
- number: 15
  duties:
    - paragraph: 15(1)
      title: Accuracy
      owed_by: provider
      duty: Reach an appropriate level of accuracy, robustness and cybersecurity, and keep it throughout the system's life.
      design: A model's answer must fit its declared type before the flow sees it.
      figures: [model_answers, model_failed, runs_completed, runs_failed]
      attest: accuracy was measured against known answers
      cannot: Accuracy. The log does not know the right answers, so a completed run is not a correct one.
    - paragraph: 15(4)
      title: Withstanding faults
      owed_by: provider
      duty: Be as resilient as possible to errors and faults, and reduce the risk of feedback loops.
      design: Only reads and idempotent tools are tried again. Any other call whose outcome is unknown is looked up or put to a person.
      figures: [model_errors, tool_errors, tool_failed, reconciled, asked_in_doubt, doubts_settled]
      cannot: The absence of bias or of feedback loops.
    - paragraph: 15(5)
      title: Resisting manipulation
      owed_by: provider
      duty: Resist attempts to alter the system's use or output, such as adversarial input or poisoned data.
      design: A flow reaches only the tools that it lists, and code holds a run to its approved plan, whatever a model answers.
      figures: [denied, sign_ins_failed, tokens_added, tokens_revoked, readings]
      attest: the system's security was assessed
      cannot: Attacks that nothing detected. A denied call need not be an attack.
- number: 19
  duties:
    - paragraph: 19(1)
      title: Keeping the logs, as provider
      owed_by: provider
      duty: Keep the logs for a period that suits the purpose, and for at least six months, unless other law such as data protection says otherwise.
      design: Entries are never deleted. Erasure removes only their content, and is itself logged.
      controls: [retention]
      figures: [erasures_asked, erasures, holds, exports]
      cannot: Whether the period suits the purpose, or whether a financial institution filed the logs as 19(2) demands.
- number: 26
  duties:
    - paragraph: 26(1)
      title: Use as instructed
      owed_by: deployer
      duty: Take technical and organisational measures so that the system is used as its instructions say.
      controls: [policy, dials]
      figures: [policies, policy_files_refused, dials]
      attest: use follows the provider's instructions
      cannot: Organisational measures.
    - paragraph: 26(2)
      title: Competent overseers
      owed_by: deployer
      duty: Assign oversight to people who have the competence, training, authority and support for it.
      controls: [reviewers]
      figures: [decided, users_added, users_changed]
      attest: overseers are trained and authorised
      cannot: Competence, training or support.
    - paragraph: 26(5)
      title: Monitoring and suspending
      owed_by: deployer
      duty: Monitor the system. If it presents a risk, suspend it and tell the provider and the authority without undue delay. Report a serious incident at once.
      controls: [halts]
      figures: [halts, freezes, incidents]
      cannot: Whether a notice was received.
    - paragraph: 26(6)
      title: Keeping the logs, as deployer
      owed_by: deployer
      duty: Keep the logs under your control for a period that suits the purpose, and for at least six months.
      controls: [retention]
      figures: [erasures, holds]
      cannot: Whether the period suits the purpose.
    - paragraph: 26(7)
      title: Informing workers
      owed_by: deployer
      duty: Before using the system at the workplace, an employer informs the affected workers and their representatives.
      attest: workers and their representatives were informed
      cannot: Oversight has no evidence of this.
    - paragraph: 26(11)
      title: Informing the people affected
      owed_by: deployer
      classes: [annex_3]
      duty: Tell people when the system makes, or helps to make, decisions about them.
      attest: the people affected are informed
      cannot: Oversight sends no such notice and records none.
- number: 50
  applies: Applies since 2 August 2026.
  duties:
    - paragraph: 50(1)
      title: Saying that it is an AI
      owed_by: provider
      classes: [annex_3, annex_1, not_high]
      duty: Tell people that they are dealing with an AI system, by their first interaction at the latest, unless that is obvious.
      attest: people are told that they are dealing with an AI system
      cannot: What your application shows to people. Oversight records no disclosure, and no marking of generated content under 50(2) to (4).
- number: 72
  applies: &uncertain Formally applies since 2 August 2026. When it starts in practice is uncertain, because the other high-risk duties were postponed.
  duties:
    - paragraph: 72(2)
      title: Monitoring by a plan
      owed_by: provider
      duty: Collect and analyse data on the system's performance throughout its life, following a documented plan.
      design: Every run's outcome is recorded, and this report can be made for any period.
      figures: [runs, runs_completed, runs_rejected, runs_denied, runs_expired, runs_stopped, runs_failed, flows_entered]
      attest: a monitoring plan is documented and followed
      cannot: Whether the plan is adequate, or whether anyone analysed the figures.
- number: 73
  applies: *uncertain
  duties:
    - paragraph: 73(1)
      title: Reporting in time
      owed_by: provider
      duty: Report a serious incident to the market surveillance authority at once, and within 15 days of becoming aware of it. The limit is 10 days after a death, and 2 days for a widespread infringement or a disruption of critical infrastructure. A deployer reports if the provider cannot be reached.
      design: An incident records when staff became aware of it, and counts down to its deadline. Oversight sends nothing to an authority.
      figures: [incidents, incidents_reported]
      cannot: Whether an incident is serious, whether the system caused it, or incidents that nobody entered.
    - paragraph: 73(6)
      title: Investigating
      owed_by: provider
      duty: Investigate and correct, and tell the authority before altering the system in a way that affects finding the cause.
      design: An incident puts a legal hold on its evidence.
      figures: [holds, incident_notes, incidents_closed]
      cannot: Whether the investigation was thorough.
- number: 86
  applies: *uncertain
  duties:
    - paragraph: 86(1)
      title: The right to an explanation
      owed_by: deployer
      classes: [annex_3]
      duty: On request, explain the system's role and the main elements of a decision to a person whom it affects adversely and significantly.
      design: Staff can produce a plain explanation of a run for the person affected.
      figures: [explanations]
      cannot: A model's actual reasoning, how many people asked, or whether an explanation reached them.
