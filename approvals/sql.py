"""The statements that every run pays for. Everything else uses the ORM.

Those that change or check something stand in the order in which a commit takes its locks.
`status || ''` keeps the planner on the primary key, and off the index by status.
"""

from audit.statements import Statement

START_RUN = Statement(
    "id text, flow text, started_by text, on_behalf_of text, key text, at timestamptz",
    """INSERT INTO approvals_run (id, flow, started_by, on_behalf_of, idempotency_key,
        created, updated, due, status, epoch, lost_leases, cost, status_seq)
    SELECT id, flow, started_by, on_behalf_of, key, at, at, at, 'queued', 0, 0, 0, 1
    FROM given WHERE true ON CONFLICT DO NOTHING""",
)

# By the worker that holds the lease. Without a status, the run just goes on.
KEEP_RUN = Statement(
    """id text, epoch int, at timestamptz, cost bigint, title_seq int,
    status text, due timestamptz, seq int""",
    """UPDATE approvals_run AS r SET updated = g.at, cost = g.cost,
        title_seq = coalesce(g.title_seq, r.title_seq),
        status = coalesce(g.status, r.status),
        due = CASE WHEN g.status IS NULL THEN r.due ELSE g.due END,
        status_seq = CASE WHEN g.status IS NULL THEN r.status_seq ELSE g.seq END
    FROM given g
    WHERE r.id = g.id AND r.id {among:id} AND r.epoch = g.epoch AND r.status || '' = 'running'""",
)

# The same check, for a commit that changes nothing in the row.
HOLD_RUN = Statement(
    "id text, epoch int",
    """SELECT 1 FROM approvals_run locked, given g
    WHERE locked.id = g.id AND locked.id {among:id} AND locked.epoch = g.epoch
        AND locked.status || '' = 'running' {for_share}""",
)

# It waits for no lock, so it cannot deadlock with commits, which take theirs in another order.
RENEW_LEASE = Statement(
    "id text, epoch int, due timestamptz",
    """UPDATE approvals_run SET due = (SELECT max(due) FROM given) WHERE id IN (
        SELECT r.id FROM approvals_run r
        WHERE r.id {among:id} AND (r.id, r.epoch) IN (SELECT id, epoch FROM given)
            AND r.status || '' = 'running' {skip_locked})""",
    required=False,
)

# From outside a lease: it fences whichever worker holds the run.
TAKE_RUN = Statement(
    "at timestamptz, status text, due timestamptz, seq int, id text",
    """UPDATE approvals_run AS r
    SET updated = g.at, status = g.status, due = g.due, status_seq = g.seq, epoch = r.epoch + 1
    FROM given g WHERE r.id = g.id AND r.id {among:id}""",
)

# For a decision or a signal. A worker that holds the run keeps it, since another branch may have
# a call in flight, and learns of the event when the stream has moved under it.
WAKE_RUN = Statement(
    "at timestamptz, seq int, id text",
    """UPDATE approvals_run AS r SET updated = g.at,
        status = CASE r.status WHEN 'waiting' THEN 'queued' ELSE r.status END,
        status_seq = CASE r.status WHEN 'waiting' THEN g.seq ELSE r.status_seq END,
        due = CASE WHEN r.status IN ('waiting', 'queued') THEN g.at ELSE r.due END
    FROM given g WHERE r.id = g.id AND r.id {among:id}""",
)

# The share lock makes a change of policy wait for this commit, or this commit see the change.
SAME_CONTROL = Statement(
    "revision text",
    """SELECT 1 FROM approvals_control locked, given
    WHERE locked.id = 1 AND locked.revision = given.revision {for_share}""",
)

# For the start of a run, which a change need not wait for.
CONTROL_AS_SEEN = Statement(
    "revision text",
    "SELECT 1 FROM approvals_control c, given WHERE c.id = 1 AND c.revision = given.revision",
)

KEEP_TALLY = Statement(
    "key text, seq bigint",
    """SELECT 1 FROM approvals_tally locked, given g
    WHERE locked.key = g.key AND locked.seq = g.seq
        AND locked.key {among:key} AND locked.seq {among:seq} {for_share}""",
)

# Two calls that read the same total want the same number, and only one of them gets it.
# Time never runs backwards along a tally, or a window would begin at the wrong row.
ADD_TALLY = Statement(
    "key text, seq bigint, at timestamptz, expires timestamptz, before text, after text, run text",
    """INSERT INTO approvals_tally (key, seq, time, expires, before, after, run)
    SELECT key, seq,
        coalesce((SELECT t.time FROM approvals_tally t
            WHERE t.key = given.key AND t.seq = given.seq - 1 AND t.time > given.at), at),
        expires, before, after, run
    FROM given WHERE true ORDER BY key ON CONFLICT DO NOTHING""",
)

OPEN_CHECKPOINT = Statement(
    """id text, run text, seq int, kind text, flow text, tool text, groups text,
    opened timestamptz, deadline timestamptz, risk int, deputies boolean""",
    """INSERT INTO approvals_checkpoint (id, run_id, seq, kind, flow, tool, groups, opened,
        deadline, risk, deputies, status, follow_up)
    SELECT *, 'pending', opened FROM given""",
)

PLACE_CALL = Statement(
    "key text, run text",
    """INSERT INTO approvals_callplace (key, run) SELECT key, run FROM given WHERE true
    ON CONFLICT DO NOTHING""",
)

CLOSE_CHECKPOINT = Statement(
    "status text, at timestamptz, id text",
    """UPDATE approvals_checkpoint AS c SET status = g.status, closed = g.at,
        follow_up = CASE g.status WHEN 'expired' THEN g.at END
    FROM given g WHERE c.id = g.id AND c.id {among:id} AND c.status || '' = 'pending'""",
)

# With a vote that leaves it waiting, so that the voter's claim keeps nobody else away.
END_CLAIM = Statement(
    "id text, actor text",
    """UPDATE approvals_checkpoint AS c SET claimed_by = '', claimed_until = NULL
    FROM given g WHERE c.id = g.id AND c.id {among:id} AND c.claimed_by = g.actor""",
    required=False,
)

# Last, so that no wait for a lock comes between it and the commit.
BEFORE_DEADLINE = Statement("deadline timestamptz", "SELECT 1 FROM given WHERE {now} < deadline")

# A running run is due when its lease has run out. Raising the epoch fences the last holder.
CLAIM_RUNS = """
    WITH ready AS MATERIALIZED (
        SELECT id FROM approvals_run WHERE due <= ? ORDER BY due LIMIT ? {skip_locked})
    UPDATE approvals_run SET status = 'running', epoch = epoch + 1, due = ?,
        lost_leases = CASE status WHEN 'running' THEN lost_leases + 1 ELSE 0 END
    WHERE id IN (SELECT id FROM ready)
    RETURNING id, epoch, lost_leases, (SELECT revision FROM approvals_control WHERE id = 1)"""

# The scheduler asks these several times a second. The order keeps a plan that was made for an empty
# table on the right index.
ANY_RUN_DUE = "SELECT 1 FROM approvals_run WHERE due <= ? ORDER BY due LIMIT 1"
OVERDUE_CHECKPOINTS = """
    SELECT id FROM approvals_checkpoint WHERE closed IS NULL AND deadline <= ?
    ORDER BY deadline LIMIT ?"""

READ_NEWER_CONTROL = "SELECT revision, state FROM approvals_control WHERE id = 1 AND revision <> ?"

# One snapshot of a checkpoint, its run, and its stream from the request to the head.
READ_CHECKPOINT = """
    SELECT r.id, r.flow, r.started_by, r.on_behalf_of, c.status, e.line,
        (SELECT text FROM audit_body b WHERE b.stream = e.stream AND b.seq = e.seq)
    FROM approvals_checkpoint c
    JOIN approvals_run r ON r.id = c.run_id
    JOIN audit_entry e ON e.stream = 'run/' || c.run_id AND e.seq >= c.seq
    WHERE c.id = ? ORDER BY e.seq"""

FIND_CALL = "SELECT run FROM approvals_callplace WHERE key = ?"
FIND_RUN = "SELECT id FROM approvals_run WHERE idempotency_key = ? AND idempotency_key > ''"

LAST_TALLY = "SELECT seq, after, run FROM approvals_tally WHERE key = ? ORDER BY seq DESC LIMIT 1"
FIRST_TALLY_SINCE = """
    SELECT before FROM approvals_tally WHERE key = ? AND time > ? ORDER BY time, seq LIMIT 1"""
