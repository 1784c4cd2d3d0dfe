# With no matching rule, reads and reversible tools run, and any one reviewer approves the rest.
rules:
  - deny: delete_account
    when: flow != "close_account"
    reason: Accounts are closed only on their own path.
  - ask: pay_refund
    when: args.amount > 500
    reviewers: finance
    quorum: 2
    reason: A refund above €500 needs two people from finance.
  - ask: pay_refund
    over: 2
    per: order_id
    within: 1d
    reviewers: finance
    reason: A third refund of one order within a day goes to finance.
  - ask: pay_refund
    when: flow == "goodwill"
    satisfied_by: plan
    reason: Goodwill payments are reviewed together, as one plan.
  - ask: pay_refund
    when: flow == "planned_claim" && "message" in origins.amount
    reason: The amount came from the customer's own message.
