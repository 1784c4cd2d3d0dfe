from django.db import migrations

from audit.triggers import by_database, refuse

FUNCTIONS = [
    """CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
    END $$""",
    """CREATE FUNCTION audit_require(met boolean, change integer) RETURNS boolean
    LANGUAGE plpgsql AS $$ BEGIN
        IF met THEN RETURN true; END IF;
        RAISE EXCEPTION 'A concurrent change came first' USING ERRCODE = 'OV001', DETAIL = change;
    END $$""",
    """CREATE FUNCTION audit_queue() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO audit_unsealed (entry_id) SELECT id FROM added;
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER audit_entry_queue AFTER INSERT ON audit_entry REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION audit_queue()""",
]
QUEUE = """CREATE TRIGGER audit_entry_queue AFTER INSERT ON audit_entry
    BEGIN INSERT INTO audit_unsealed (entry_id) VALUES (NEW.id); END"""
SAME_PLACE = "stream = NEW.stream AND seq = NEW.seq"


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]
    operations = [
        by_database(postgresql=FUNCTIONS, sqlite=[QUEUE]),
        refuse("audit_entry", "UPDATE", "DELETE", same_row=f"id = NEW.id OR ({SAME_PLACE})"),
        refuse(
            "audit_leaf",
            "UPDATE",
            "DELETE",
            same_row='"index" = NEW."index" OR entry_id = NEW.entry_id',
        ),
        refuse("audit_body", "UPDATE", same_row=SAME_PLACE),
    ]
