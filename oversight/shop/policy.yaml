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
