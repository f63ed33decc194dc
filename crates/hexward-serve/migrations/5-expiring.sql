-- Objects that expire, and that may have to make room for newer ones.
CREATE TABLE hexward.run_output (LIKE hexward.tenants INCLUDING ALL, written_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE hexward.spent_keys (LIKE hexward.run_output INCLUDING ALL);
CREATE TABLE hexward.kept_answers (LIKE hexward.run_output INCLUDING ALL);

CREATE FUNCTION hexward.note_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.written_at = now();
    RETURN NEW;
END $$;
CREATE TRIGGER note_write BEFORE UPDATE ON hexward.run_output FOR EACH ROW EXECUTE FUNCTION hexward.note_write();
CREATE TRIGGER note_write BEFORE UPDATE ON hexward.spent_keys FOR EACH ROW EXECUTE FUNCTION hexward.note_write();
