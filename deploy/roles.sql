-- Run once, as a superuser, with OWNER_PASSWORD and APP_PASSWORD in the environment.
-- oversight_owner migrates. oversight_app is for every running process: see grants.sql.
\set ON_ERROR_STOP on
\set owner_password `printenv OWNER_PASSWORD`
\set app_password `printenv APP_PASSWORD`

CREATE ROLE oversight_owner LOGIN PASSWORD :'owner_password';
CREATE ROLE oversight_app LOGIN PASSWORD :'app_password';
CREATE DATABASE oversight OWNER oversight_owner;
REVOKE ALL ON DATABASE oversight FROM PUBLIC;
GRANT CONNECT ON DATABASE oversight TO oversight_app;

\connect oversight
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
GRANT CREATE ON SCHEMA public TO oversight_owner;
