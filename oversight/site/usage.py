"""What `--help` and `--version` print. It is written out, so that it needs no settings."""

VERSION = "0.3.0.dev0"  # The build reads it here.
USAGE = """\
Usage: oversight COMMAND [OPTIONS]

Start here
  demo        Serve the example shop, with accounts and work waiting
  init        Write a small project: a flow, a policy and a test
  serve       Serve your flows: web server, worker and scheduler on loopback

Govern
  user        Add, change and list users
  token       Create, list and revoke API tokens
  policy      Check, test or publish a policy
  halt        Halt everything or one flow, or lift that halt
  eval        Play cases through a flow, with no real effect
  candidate   Try another model or version of a flow in shadow or as a canary

Govern outside agents
  connect     Put Claude Code under the policy
  mcp-proxy   Put an MCP server's tools under the policy

Give evidence
  audit       Export, verify, check or report on the log
  subject     Find, export or erase one data subject's content

Operate
  web         Run one web process
  worker      Run one worker
  scheduler   Run the scheduler
  migrate     Set up or upgrade the database
  check       With --deploy, warn of unsafe settings
  runs        Say which unfinished runs this code would block
  backup      Write the database and its keys to one file
  restore     Fill an empty database from a backup
  move        Move the embedded database to PostgreSQL

`oversight COMMAND --help` lists a command's options, and `oversight --version` the version.
`oversight help --commands` also lists Django's own commands.
OVERSIGHT_FLOWS names your flow modules. Data and keys go to OVERSIGHT_HOME, or ./.oversight.
"""
