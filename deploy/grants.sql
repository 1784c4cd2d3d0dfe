-- Run as oversight_owner after the first `oversight migrate`. Running it again does no harm.
-- oversight_app owns nothing, so it can neither drop a table nor switch off a trigger.
\set ON_ERROR_STOP on
BEGIN;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO oversight_app;
GRANT SELECT, USAGE ON ALL SEQUENCES IN SCHEMA public TO oversight_app;
-- For what later migrations add.
ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO oversight_app;
ALTER DEFAULT PRIVILEGES GRANT SELECT, USAGE ON SEQUENCES TO oversight_app;

REVOKE UPDATE, DELETE ON audit_entry, audit_leaf FROM oversight_app;
-- Erasure deletes bodies. One that is deleted without a logged erasure fails verification.
REVOKE UPDATE ON audit_body FROM oversight_app;
REVOKE DELETE ON audit_stream, audit_node, audit_keyrecord FROM oversight_app;
REVOKE INSERT, UPDATE, DELETE ON django_migrations FROM oversight_app;
COMMIT;
