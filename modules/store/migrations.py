"""The schema. Append only: a released step is never edited, so every older database opens."""

# A database's `user_version` is the number of these that it has had.
MIGRATIONS: tuple[str, ...] = (
    """
    CREATE TABLE chats (
        id          TEXT PRIMARY KEY,
        owner       TEXT NOT NULL,
        title       TEXT NOT NULL,
        character   TEXT,           -- JSON: a copy, so that the chat outlives the character's file
        settings    TEXT NOT NULL,  -- JSON
        head_id     INTEGER,        -- the last message of the branch on show
        created_at  REAL NOT NULL,
        updated_at  REAL NOT NULL
    );
    CREATE INDEX chats_by_recency ON chats (owner, updated_at DESC);

    CREATE TABLE messages (
        id          INTEGER PRIMARY KEY AUTOINCREMENT,
        chat_id     TEXT NOT NULL REFERENCES chats (id) ON DELETE CASCADE,
        parent_id   INTEGER,        -- messages with one parent are versions of each other
        role        TEXT NOT NULL,
        state       TEXT NOT NULL,
        parts       TEXT NOT NULL,  -- JSON list of typed parts
        details     TEXT NOT NULL,  -- JSON: how a reply was made
        created_at  REAL NOT NULL
    );
    CREATE INDEX messages_by_parent ON messages (chat_id, parent_id);
    CREATE INDEX unfinished_messages ON messages (id) WHERE state = 'streaming';

    CREATE TABLE preferences (
        owner       TEXT NOT NULL,
        name        TEXT NOT NULL,
        value       TEXT NOT NULL,
        PRIMARY KEY (owner, name)
    );

    CREATE TABLE failed_trials (
        model       TEXT NOT NULL,  -- with the torch version
        device      TEXT NOT NULL,
        dtype       TEXT NOT NULL,
        reason      TEXT NOT NULL,
        PRIMARY KEY (model, device, dtype)
    );
    """,
)
