//! Commands that empty a database, and those that only seem to.

use serde_json::json;

use crate::project::Project;

fn project() -> Project {
    let project = Project::new().files("app.db manage.py artisan");
    project.scratch.write("wipe.sql", "DROP TABLE users;\n");
    project.scratch.write("report.sql", "SELECT * FROM users WHERE state = 'drop';\n");
    project.scratch.write("all.sql", ".read wipe.sql\n");
    project.scratch.write("loop.sql", ".read loop.sql\n");
    project
        .rules(json!({"deny": ["Effect(destroys-work)", "Bash(npm publish:*)"]}))
        .mode("bypass_permissions")
}

#[test]
fn statements_are_found_wherever_they_come_from() {
    project().expect(
        r#"
        deny  cat wipe.sql | sqlite3 app.db
        deny  sqlite3 app.db '.read all.sql'
        deny  sqlite3 -init wipe.sql app.db .quit
        deny  sqlite3 app.db < loop.sql
        deny  sqlite3 app.db "$(./generate)"
        deny  gunzip -c dump.gz | sqlite3 app.db
        deny  ./generate > report.sql; sqlite3 app.db < report.sql
        deny  sqlite3 app.db '.restore old.db'
        deny  sqlite3 app.db 'update users set name = null'
        deny  duckdb app.db -c 'CREATE OR REPLACE TABLE users AS SELECT 1'
        deny  psql -f wipe.sql
        deny  psql -c "\copy a to program 'npm publish'"
        deny  mysql -e 'source wipe.sql'
        deny  mongosh --eval 'db.a.findOneAndDelete({})'
        deny  psql -c '\! npm publish'
        deny  sqlite3 app.db '.once |npm publish'
        allow sqlite3 app.db < report.sql
        allow sqlite3 app.db 'update users set name = null where id = 1'
        allow sqlite3 new.db < wipe.sql
        allow sqlite3 :memory: 'create table a (b); drop table a'
        allow sqlite3 app.db "select * from users where id = $ID"
        "#,
    );
}

#[test]
fn frameworks_are_known_however_they_are_started() {
    project().expect(
        "
        deny  ./manage.py flush
        deny  uv run python manage.py migrate shop zero
        deny  python -m django flush
        deny  php -d memory_limit=1G artisan db:wipe
        deny  php bin/console doctrine:database:drop --force
        deny  ruby bin/rails db:migrate db:reset
        deny  bundle exec rake db:schema:load
        deny  alembic -c other.ini downgrade base
        deny  flask --app shop db downgrade
        deny  mix ecto.reset
        deny  dotnet ef database drop
        deny  npx sequelize-cli db:drop
        deny  node node_modules/.bin/prisma migrate reset
        deny  npm run db:reset
        deny  cargo sqlx database reset
        ask   pnpm prisma migrate reset
        ask   docker exec app rails db:drop
        allow python manage.py migrate
        allow php artisan test --filter migrate:fresh
        allow rails db:migrate
        allow npm run db:test:reset
        ",
    );
}

#[test]
fn a_rule_for_the_interpreter_covers_its_script() {
    Project::new()
        .rules(json!({"allow": ["Bash(python manage.py:*)", "Bash(php artisan test)"]}))
        .expect("allow python manage.py check\n allow php artisan test");
}
