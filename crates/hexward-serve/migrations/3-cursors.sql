-- How far each destination has taken a tenant's chains, and which replica is sending to it until when.
CREATE TABLE hexward.audit_cursors (
    tenant      text COLLATE "C" NOT NULL,
    destination text COLLATE "C" NOT NULL,
    cursors     text NOT NULL DEFAULT '',
    holder      text NOT NULL,
    held_until  timestamptz NOT NULL,
    PRIMARY KEY (tenant, destination)
);
