# A starter policy for Claude Code. Reading, editing inside the project, building, testing and
# local git are quiet. Any other command asks, as does an MCP tool not confirmed to be harmless.
# Builds and tests run the project's code, which can do anything: only a sandbox bounds that.
rules:
  # Push, publish and deploy.
  - ask: Bash(git push *)
    reason: This leaves the machine.
  - ask: Bash(gh pr create *)
    reason: This leaves the machine.
  - ask: Bash(gh pr merge *)
    reason: This leaves the machine.
  - ask: Bash(gh release create *)
    reason: This leaves the machine.
  - ask: Bash(npm publish *)
    reason: This leaves the machine.
  - ask: Bash(cargo publish *)
    reason: This leaves the machine.
  - ask: Bash(docker push *)
    reason: This leaves the machine.
  - ask: Bash(terraform apply *)
    reason: This leaves the machine.
  - ask: Bash(kubectl apply *)
    reason: This leaves the machine.
  - ask: Bash(make *deploy*)
    reason: This leaves the machine.
  - ask: Bash(make *publish*)
    reason: This leaves the machine.
  - ask: Bash(make *release*)
    reason: This leaves the machine.
  - ask: Bash(npm run *deploy*)
    reason: This leaves the machine.
  - ask: mcp__*__*push*
    reason: This leaves the machine.
  - ask: mcp__*__*deploy*
    reason: This leaves the machine.

  # Send and pay.
  - ask: Bash(curl *)
    reason: This can send something or move money.
  - ask: Bash(wget *)
    reason: This can send something or move money.
  - ask: Bash(ssh *)
    reason: This can send something or move money.
  - ask: Bash(scp *)
    reason: This can send something or move money.
  - ask: Bash(mail *)
    reason: This can send something or move money.
  - ask: Bash(sendmail *)
    reason: This can send something or move money.
  - ask: Bash(stripe *)
    reason: This can send something or move money.
  - ask: mcp__*__send*
    reason: This can send something or move money.
  - ask: mcp__*__pay
    reason: This can send something or move money.
  - ask: mcp__*__pay_*
    reason: This can send something or move money.
  - ask: mcp__*__create_payment*
    reason: This can send something or move money.
  - ask: mcp__*__create_refund*
    reason: This can send something or move money.

  # Delete.
  - ask: Bash(rm *)
    reason: This can destroy work.
  - ask: Bash(rmdir *)
    reason: This can destroy work.
  - ask: Bash(shred *)
    reason: This can destroy work.
  - ask: Bash(git clean *)
    reason: This can destroy work.
  - ask: Bash(git rm *)
    reason: This can destroy work.
  - ask: Bash(git reset*--hard*)
    reason: This can destroy work.
  - ask: Bash(git switch*--discard*)
    reason: This can destroy work.
  - ask: Bash(git switch* -f*)
    reason: This can destroy work.
  - ask: Bash(git switch*--force*)
    reason: This can destroy work.
  - ask: Bash(git stash drop *)
    reason: This can destroy work.
  - ask: Bash(git stash clear *)
    reason: This can destroy work.
  - ask: Bash(git branch -D *)
    reason: This can destroy work.
  - ask: Bash(terraform destroy *)
    reason: This can destroy work.
  - ask: Bash(kubectl delete *)
    reason: This can destroy work.
  - ask: mcp__*__delete*
    reason: This can destroy work.

  # Secrets.
  - ask: Read(//**/.env)
    reason: This file may hold secrets.
  - ask: Read(//**/.env.local)
    reason: This file may hold secrets.
  - ask: Read(//**/.env.production)
    reason: This file may hold secrets.
  - ask: Read(~/.ssh)
    reason: This file may hold secrets.
  - ask: Read(//**/.oversight)
    reason: This file may hold secrets.
  - ask: Read(~/.aws)
    reason: This file may hold secrets.
  - ask: Read(~/.config/oversight)
    reason: This file may hold secrets.

  # What controls the agent, or runs later by itself.
  - ask: Edit(//**/.claude/settings*.json)
    reason: This can change what runs unasked.
  - ask: Edit(~/.config/oversight)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.claude/skills)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.claude/agents)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.claude/commands)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.claude/hooks)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.oversight)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.mcp.json)
    reason: This can change what runs unasked.
  - ask: Edit(//**/.git)
    reason: This can change what runs unasked.

  # Editing, also by redirects, mkdir, touch, cp, mv and tee.
  - allow: Edit(/**)
  - allow: Edit(~/.claude/plans)
  - allow: Edit(~/.claude/projects/*/memory)

  # Local git. Commands that only read need no rule.
  - allow: Bash(git add *)
  - allow: Bash(git commit *)
  - allow: Bash(git switch *)
  - allow: Bash(git checkout -b *)
  - allow: Bash(git merge *)
  - allow: Bash(git cherry-pick *)
  - allow: Bash(git mv *)
  - allow: Bash(git init)
  - allow: Bash(git fetch)
  - allow: Bash(git fetch origin)
  - allow: Bash(git pull)
  - allow: Bash(git stash)
  - allow: Bash(git stash push *)
  - allow: Bash(git stash pop *)
  - allow: Bash(git restore --staged *)

  # Building and testing.
  - allow: Bash(make)
  - allow: Bash(make build)
  - allow: Bash(make test)
  - allow: Bash(make check)
  - allow: Bash(make lint)
  - allow: Bash(pytest *)
  - allow: Bash(ruff *)
  - allow: Bash(mypy *)
  - allow: Bash(python -m pytest *)
  - allow: Bash(python3 -m pytest *)
  - allow: Bash(python -m unittest *)
  - allow: Bash(python3 -m unittest *)
  - allow: Bash(.venv/bin/pytest *)
  - allow: Bash(uv run pytest *)
  - allow: Bash(uv run ruff *)
  - allow: Bash(uv run mypy *)
  - allow: Bash(uv sync)
  - allow: Bash(npm ci)
  - allow: Bash(npm install)
  - allow: Bash(npm test *)
  - allow: Bash(npm run test *)
  - allow: Bash(npm run build *)
  - allow: Bash(npm run lint *)
  - allow: Bash(npm run typecheck *)
  - allow: Bash(pnpm test *)
  - allow: Bash(pnpm build *)
  - allow: Bash(pnpm lint *)
  - allow: Bash(yarn test *)
  - allow: Bash(yarn build *)
  - allow: Bash(yarn lint *)
  - allow: Bash(tsc *)
  - allow: Bash(npx tsc *)
  - allow: Bash(npx eslint *)
  - allow: Bash(npx prettier *)
  - allow: Bash(npx jest *)
  - allow: Bash(npx vitest *)
  - allow: Bash(cargo build *)
  - allow: Bash(cargo check *)
  - allow: Bash(cargo test *)
  - allow: Bash(cargo clippy *)
  - allow: Bash(cargo fmt *)
  - allow: Bash(go build *)
  - allow: Bash(go test *)
  - allow: Bash(go vet *)
  - allow: Bash(go fmt *)
  - allow: Bash(mvn test)
  - allow: Bash(./gradlew build)
  - allow: Bash(./gradlew test)
  - allow: Bash(dotnet build *)
  - allow: Bash(dotnet test *)
