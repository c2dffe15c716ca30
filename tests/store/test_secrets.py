"""Credentials of well-known shapes reach no file, index, log or reply."""

import base64
import json
import random
import string
import subprocess
import sys

import pytest

from soul_mcp.store.secrets import MASK, mask

from support.harness import command, embed, envelope

BODY = "Zq7" + "Xw9k" * 20
KEY_BLOCK = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA " + "PRIVATE KEY-----"
SECRETS = [
    "ghp" + "_" + BODY[:36],
    "github" + "_pat_" + BODY,
    "sk-" + "ant-api03-" + BODY,
    "sk-" + "proj-" + BODY,
    "AKIA" + BODY[:16].upper(),
    "xoxb" + "-" + BODY[:30],
    "AIza" + BODY[:35],
    "eyJ" + BODY[:20] + ".eyJ" + BODY[:20] + "." + BODY[:20],
    KEY_BLOCK,
    KEY_BLOCK.replace("\n", "\r\n"),
    KEY_BLOCK.replace("\n", "\\n"),
    KEY_BLOCK.partition("\n-----END")[0],
]
ALL = " ; ".join(SECRETS)


def leaks(data):
    return BODY[:12].lower().encode() in data.lower()


def leaking(folder):
    files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return {file: data for file, data in files.items() if leaks(bytes(file) + data)}


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
@pytest.mark.parametrize("frame", ["{}", "KEY={};", '{{"key": "{}"}}', "密钥是{}。"])
def test_a_secret_is_masked_wherever_it_stands(secret, frame):
    assert mask(frame.format(secret)) == (frame.format(MASK), 1)
    assert mask(frame.format(MASK))[1] == 0


PASSWORD_FRAMES = [
    *("[client]\npassword={}\n", "host=db password={} dbname=shop", "Password={};Server=db"),
    *("DB_PASSWORD={}", "export PGPASSWORD='{}' && psql", "  - MYSQL_ROOT_PASSWORD={}\r\n", "JWT_SECRET={}"),
    *("POSTGRES_PASSWORD: {}", 'password = "{}"', '{{"db_pass": "{}", "port": 1}}', '{{\\"password\\":\\"{}\\"}}'),
    *("https://example.com/login?password={}&next=1", "Server=db;Uid=sa;Pwd={};Encrypt=true", "run --password={} -v"),
    *("postgres://app:{}@db/main", "redis://:{}@cache:6379", "mongodb+srv://app:{}@db/main?appName=a@b"),
    *("https://me:{}@example.com/app@1.2", "curl -s -u me:{} example.com", "<password>{}</password>"),
]


@pytest.mark.parametrize("frame", PASSWORD_FRAMES)
@pytest.mark.parametrize("password", ["swordfish", "hunter2", "p@ss/w0rd+9", "Tr0ub4dor!x", BODY[:30] + "=="])
def test_only_the_password_is_masked(frame, password):
    assert mask(frame.format(password)) == (frame.format(MASK), 1)
    assert mask(frame.format(MASK))[1] == 0


@pytest.mark.parametrize(
    "frame", ["password: {}", "**Password:** {} (staging)", "spring.datasource.password={}", "mysql -u root -p{} shop"]
)
def test_a_bare_password_is_masked_if_it_is_no_plain_word(frame):
    assert mask(frame.format("hunter2"))[0] == frame.format(MASK)


COMMANDS = [
    *("CREATE USER app IDENTIFIED BY '{}';", "alter user 'a'@'%' identified with mysql_native_password by '{}'"),
    *("ALTER USER scott IDENTIFIED BY {};", "CREATE ROLE app WITH LOGIN ENCRYPTED PASSWORD '{}';"),
    *("SET PASSWORD FOR 'a'@'b' = PASSWORD('{}');", "CREATE LOGIN app WITH PASSWORD = N'{}'"),
    *("echo {} | sudo -S apt update", "echo '{}' | sudo -kS ls", "sudo -S ls <<< '{}'", "echo 'root:{}' | chpasswd"),
    *("echo {} | docker login -u me --password-stdin", "htpasswd -bc .htpasswd ana {}", "htpasswd -nbB ana '{}'"),
    *("sqlcmd -S db -U sa -P '{}' -Q x", "mongosh -u app -p {} shop", "ldapsearch -x -D cn=admin -w {}"),
    *("unzip -P {} a.zip", "7z x -p{} a.7z", "openssl pkcs12 -in a.p12 -passin pass:{}", "net user ana {} /add"),
    *("keytool -list -storepass {}", "smbclient //nas/a -U ana%{}", 'ConvertTo-SecureString "{}" -AsPlainText'),
    *("nmcli dev wifi connect Home password {}", "mysqldump -u root -p{} shop", "az login -u me -p {}"),
]
SENTENCES = [
    *("The password for the staging db is {}.", "my wifi password is {}, by the way", "log in with password {} first"),
    *("I changed the admin password to {}", "password for db.example.com: {}", "user ana, pw {}", "(the pw was {})"),
    *("login: ana pass: {}", "WLAN-Passwort: {}", "root密码为{}"),
    *("Das Passwort für den Router ist {}.", "Mot de passe : {}", "la contraseña del wifi es {}", "A senha é {}"),
    *("Пароль от сервера: {}", "数据库密码是{}，别忘了", "パスワードは{}です", "비밀번호는 {} 입니다", "Şifre: {}"),
]


@pytest.mark.parametrize("frame", COMMANDS + SENTENCES)
def test_a_password_is_masked_as_people_type_it(frame):
    for password in ["hunter2", "p@ss/w0rd+9", "Tr0ub4dor!x", "Summer2026!", *["swordfish"] * (frame in COMMANDS)]:
        assert mask(frame.format(password)) == (frame.format(MASK), 1)
    assert all(mask(frame.format(blank))[1] == 0 for blank in (MASK, "$DB_PASSWORD", "<password>"))


ALPHANUMERIC = string.ascii_letters + string.digits
KEY_FRAMES = [
    *("AccountName=a;AccountKey={};EndpointSuffix=b", "authorization: bearer {}", "Authorization: Token {}"),
    *("x-api-key: {}", "aws_secret_access_key = {}", '"apiKey": "{}"', "//example.com/:_authToken={}"),
    *("https://example.com/a?sv=1&sig={}", "https://example.com/bot123456789:{}/getMe"),
    "https://discord.com/api/webhooks/123456789012345678/{}",
]


@pytest.mark.parametrize("frame", KEY_FRAMES)
def test_random_keys_are_masked_where_their_name_stands(frame):
    chance = random.Random(frame)
    for _ in range(200):
        assert mask(frame.format("".join(chance.choices(ALPHANUMERIC, k=35))))[0] == frame.format(MASK)


@pytest.mark.parametrize(
    "start", ["GOCSPX" + "-", "ya29" + ".a0", "sk_" + "live_", "sk-" + "admin-", f"M{BODY[:25]}.{BODY[:6]}."]
)
def test_random_tokens_are_not_taken_for_words(start):
    chance = random.Random(start)
    for _ in range(500):
        assert mask(start + "".join(chance.choices(ALPHANUMERIC, k=28)))[0] == MASK


def test_random_access_key_ids_are_not_taken_for_words():
    chance = random.Random(0)
    for _ in range(500):
        assert mask("AKIA" + "".join(chance.choices(string.ascii_uppercase + "234567", k=16)))[0] == MASK


def test_basic_authentication_is_masked():
    assert mask("Authorization: Basic " + base64.b64encode(b"me:pw").decode())[0] == f"Authorization: Basic {MASK}"


@pytest.mark.parametrize(
    "text",
    [
        "A task-oriented-development-workflow with sk-learn, at commit " + "3f2a" * 10,
        "Bearer tokens-are-described-in-the-manual, and ghp_ is their prefix",
        "http://localhost:3000?mail=ana@example.com and ssh://git@example.com:22/app",
        '{"site":"https://example.com","mail":"ana@example.com"}',
        "benchmark_test_20260314T093000Z.json, task_test_validatesUserInput and network_live_reconnectAfterTimeout",
        "The branches sk-admin-dashboard-redesign-v2, sk-proj-1234-fix-the-login-page and xapp-settings-page-redesign",
        "sk_test_rejectsExpiredCards and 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",
        "docker://alpine:3.19@sha256:" + "3f2a" * 16,
        "https://example.com:8443/@team/app and http://localhost:4873/app@1.2 and github://org:repo@main/a.txt",
        "postgres://app:${DB_PASSWORD}@db, mysql://app:$PASS@db, redis://:{{ pw }}@db and amqp://me:<password>@mq",
        "It starts with -----BEGIN " + "PRIVATE KEY----- and, after the base64, ends with -----END PRIVATE KEY-----.",
        "DB_PASSWORD=${DB_PASSWORD} API_KEY=your-key-here JWT_SECRET=... PASSWORD=$(cat a) DB_PASSWORD=/run/secrets/db",
        "PASSWORD = os.environ['PW']; connect(password=password, token=self.token2); password: str | None = None",
        "private_key: ed25519.Ed25519PrivateKey, password: Optional[str], if (password == other) PWD=/home/a",
        '{"password": "Enter your password", "pbkdf2-password": "1.2.1", "nextPageToken": "' + BODY[:30] + '"}',
        "The password: ask the office. Basic authentication and basic HTML5 skills. MAX_TOKEN=4096, bypass=always",
        "Password: 1Password. Changed my password: 2026-03-14. 1Password: 2027 renewal. USE_PASSWORD=enabled",
        '<label for="password">Passwort:</label> <input type="password" name="password" autocomplete="new-password">',
        "- JWT_SECRET: random string\n- DB_PASSWORD: database login\nconnect(\n  user=name,\n  password=entered,\n)",
        "The password is wrong. The password for the db is in 1Password. My password is 12 characters.",
        "The password is base64-encoded, the password hash is SHA-256, and the password reset is due on 2026-03-14.",
        "The password for staging is in ~/notes/db2.txt, so send the password to ana2@example.com.",
        "mysql -u root -p shop; htpasswd -c .htpasswd ana; echo done | sudo tee a; the net user growth figure is up",
        "Birds are identified by their song. ALTER USER app PASSWORD '<new>'; unzip -p a.zip; ssh-keygen -N '' -f key",
        "The password policy is NIST-800-63B. Send the password to Room204. A user is identified by 'email'.",
        'The password env var is DB_PASSWORD2. First pass: layer12. Our password is "strong" by the meter.',
        "The secret: practice. Token: 2026-03-14T09:30:00Z. cache_key=3f2a3f2a3f2a3f2a3f2a",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == (text, 0)


def test_no_call_lets_a_secret_through(home, tmp_path):
    calls = [
        ("memory", envelope("remember", text=ALL, tags=[SECRETS[0]])),
        ("memory", envelope("recall", query=ALL)),
        ("memory", envelope("recall", query="x", project=SECRETS[0])),
        ("memory", envelope("get", id=SECRETS[0])),
        ("memory", envelope("remember", text="x", when=SECRETS[0])),
        ("memory", envelope("ask", question=ALL)),
        ("files", envelope("write", path="a.md", text=ALL)),
        ("files", envelope("read", path=SECRETS[0] + ".md")),
        ("files", envelope("write", path=SECRETS[0] + ".md", text="x")),
        ("context", envelope("molt", summary=ALL)),
        ("soul", envelope("voice", set="custom", prompt=ALL)),
        ("soul", envelope("inquiry", inquiry=ALL)),
    ]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": "hello", "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    for number, (tool, arguments) in enumerate(calls):
        parameters = {"name": tool, "arguments": arguments | {"reasoning": ALL}}
        messages.append({"id": number, "method": "tools/call", "params": parameters})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(home), **pipes) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()
            if "id" in message:
                reply = server.stdout.readline()
                assert b'"result"' in reply and not leaks(reply), message["params"]
        assert not leaks(b"".join(server.communicate()))
    assert MASK.encode() in (home / "MEMORY.md").read_bytes()
    assert not leaking(tmp_path)


def test_a_secret_written_by_hand_stays_in_its_file_alone(home, tmp_path):
    home.mkdir()
    files = {home / "MEMORY.md": f"## 2024-05-01\nOwls {ALL}\n".encode(), home / "a.md": f"Owls {ALL}".encode()}
    for file, data in files.items():
        file.write_bytes(data)
    with embed(home) as soul:
        found = soul.ok("memory", "recall", query="owls")
        assert len(found["hits"]) == 2 and not leaks(json.dumps(found).encode())
    assert leaking(tmp_path) == files


def test_the_command_line_masks_too(home):
    line = [sys.executable, "-m", "soul_mcp", "remember", "--json", "--home", home, f"Keys: {ALL}"]
    assert json.loads(subprocess.check_output(line))["secrets_masked"] == len(SECRETS)
    assert not leaks((home / "MEMORY.md").read_bytes())


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("deploy --token {} --yes", BODY[:24]),
        ("deploy --api-key '{}'", BODY[:24]),
        ("Cookie: theme=dark; sessionid={}; lang=en", BODY[:32]),
        ("jdbc:oracle:thin:app/{}@db.example.com:1521/shop", "Hunt3r2x"),
        ("jdbc:oracle:oci:app/{}@//db.example.com/shop", "mysecretword"),
        ("sshpass -p {} ssh host", "Hunt3r2x"),
        ("redis-cli -h host -a {} ping", "Hunt3r2x"),
        ("docker login -u me -p {}", "Hunt3r2x"),
        ("machine example.com login me password {}", "Hunt3r2x"),
        ("POSTGRES_PASSWORD: {}", "mysecretword"),
    ],
)
def test_a_secret_in_a_command_or_its_settings_is_masked(frame, secret):
    assert mask(frame.format(secret)) == (frame.format(MASK), 1)
    assert mask(frame.format("$SECRET"))[1] == 0
