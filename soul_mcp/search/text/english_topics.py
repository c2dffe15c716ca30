"""Matters on which one answer usually replaces another, such as where someone lives or which database is used.

Two entries on one of these may contradict each other with no word in common. Each topic lists the words that mark it.
"""

# A statement is on one of these if it has any of the words.
CHOICES = {
    "database": "database db postgres postgresql mysql mariadb mongodb mongo sqlite dynamodb cassandra cockroachdb "
    "firestore supabase couchdb clickhouse duckdb bigquery snowflake",
    "editor": "editor ide vim neovim nvim emacs vscode intellij pycharm webstorm zed helix sublime xcode",
    "javascript packages": "npm pnpm yarn bun",
    "python packages": "pip uv poetry pipenv conda pdm",
    "hosting": "hosted hosting heroku aws gcp azure vercel netlify hetzner digitalocean cloudflare linode",
    "integration": "ci pipeline jenkins circleci travis buildkite teamcity",
    "code host": "github gitlab bitbucket gitea codeberg",
    "front end": "frontend react vue svelte sveltekit angular nextjs nuxt htmx",
    "back end": "django flask fastapi rails laravel nestjs",
    "language": "python javascript typescript golang rust java kotlin ruby php scala elixir",
    "test runner": "jest vitest mocha pytest unittest playwright cypress selenium",
    "formatter": "formatter linter prettier eslint biome ruff flake8 pylint",
    "bundler": "bundler webpack vite esbuild rollup",
    "styles": "tailwind bootstrap sass scss css",
    "queue": "queue broker rabbitmq kafka sqs celery nats sidekiq",
    "cache": "redis memcached valkey",
    "search": "elasticsearch opensearch meilisearch algolia solr typesense",
    "interface": "graphql grpc trpc restful",
    "login": "auth0 okta keycloak clerk cognito jwt oauth",
    "monitoring": "sentry datadog grafana prometheus honeycomb rollbar",
    "infrastructure": "terraform pulumi ansible cloudformation",
    "containers": "docker podman kubernetes k8s nomad",
    "payments": "stripe adyen paypal braintree mollie paddle",
    "mail service": "sendgrid mailgun postmark mailchimp",
    "mail": "gmail outlook fastmail protonmail thunderbird",
    "tracker": "jira linear trello asana clickup basecamp",
    "chat": "slack discord mattermost zulip telegram whatsapp",
    "notes": "notion obsidian evernote logseq onenote confluence",
    "design": "figma photoshop penpot",
    "shell": "shell bash zsh powershell nushell",
    "computer": "laptop ubuntu debian fedora linux nixos macos macbook mac windows thinkpad",
    "browser": "browser chrome firefox safari",
    "phone": "phone iphone android pixel galaxy",
    "music service": "spotify tidal deezer",
    "indentation": "indent indentation tabs spaces",
    "units": "metric imperial celsius fahrenheit",
    "car": "car drive honda toyota tesla ford volvo bmw audi volkswagen vw subaru mazda nissan hyundai kia skoda",
    "commute": "commute cycle bike tram bus subway",
    "bank": "bank barclays hsbc monzo revolut santander",
    "diet": "vegetarian vegan pescatarian meat keto steak",
    "caffeine": "coffee caffeine espresso tea decaf latte",
    "alcohol": "alcohol sober teetotal wine beer",
    "smoking": "smoke smoker cigarette vape nicotine",
    "data format": "json xml yaml protobuf toml",
    "housing": "rent flat apartment house",
    "gym": "gym workout",
    "doctor": "doctor gp physician",
    "school": "school nursery kindergarten",
    "weight": "weigh kg kilo lbs",
    "salary": "salary earn wage",
    "spice": "spicy chilli chili",
    "data access": "orm sqlalchemy prisma drizzle sequelize typeorm hibernate",
    "front end state": "redux zustand mobx pinia vuex jotai",
    "web server": "proxy nginx apache caddy traefik haproxy",
    "file storage": "s3 bucket minio gcs dropbox onedrive icloud nextcloud",
    "scheduler": "scheduler cron airflow dagster prefect",
    "secrets": "vault sops 1password bitwarden lastpass keepass",
    "documentation": "sphinx mkdocs docusaurus gitbook",
    "site builder": "wordpress hugo jekyll gatsby astro squarespace wix",
    "game engine": "unity godot unreal",
    "learning framework": "pytorch tensorflow keras jax",
    "reports": "tableau metabase looker superset powerbi",
    "customer records": "crm salesforce hubspot pipedrive",
    "licence": "license licence relicense gpl agpl mit bsd",
    "main branch": "master trunk",
    "merging": "squash rebase",
    "architecture": "monolith microservice serverless",
    "repository layout": "monorepo polyrepo",
    "region": "region datacenter datacentre",
    "timeout": "timeout",
    "retries": "retry backoff",
    "on call": "pager pagerduty opsgenie",
    "camera": "camera canon nikon fuji fujifilm leica",
    "carrier": "carrier vodafone verizon",
    "insurance": "insurance insure insurer",
    "mortgage": "mortgage remortgage",
    "debt": "debt owe loan repay",
    "medicine": "medication dose mg tablets pills prescription",
    "dentist": "dentist dental",
    "therapy": "therapist therapy counselling counseling",
    "sleep": "sleep bedtime insomnia",
    "hair": "hair haircut bald shave",
    "eyesight": "glasses lenses eyesight",
    "childcare": "babysitter nanny daycare childminder",
}

# Each topic has search words and a pattern. The words find entries that may be on the topic, and an entry is on it
# if the pattern matches its text in lower case.
CIRCUMSTANCES = {
    "home": (
        "live move relocate based reside home flat apartment settle",
        r"\b(?:liv(?:es?|ing)|resides?|based|settled) (?:now )?(?:in|near|outside)\b|\bhome is\b|^(?:location|city):"
        r"|(?:^|\b(?:i|we|user|have|has|just|i've|we've|recently) )(?:moved|relocated|moving|emigrated) (?:back |house "
        r"|from \w+ )?(?:to|into)\b",
    ),
    "job": (
        "work job employer employ join hire role engineer developer manager retire resign promote freelance",
        r"\b(?:works?|working|employed) (?:now )?(?:at|for|as|by)\b|\b(?:new|my|a|the) job\b|\bemployer\b"
        r"|\b(?:hired|promoted|retired|resigned"
        r"|laid off|freelanc\w+|self-employed)\b|\b(?:joined|started at|first day at)\b"
        r"|\b(?:engineer|developer|designer|manager|\w+ist|analyst|teacher|director|accountant|nurse|lead|cto"
        r"|ceo) at\b",
    ),
    "name": ("name call go", r"\b(?:my|user's) name\b|\bcall me\b|\bgo(?:es)? by\b|\bto be called\b|^name:"),
    "age": ("old age turn", r"\b(?:am|i'm|user is|turned) \d\d\b|\byears old\b|^age:"),
    "partner": (
        "partner wife husband girlfriend boyfriend marry divorce single dating engage",
        r"\b(?:partner|wife|husband|girlfriend|boyfriend) is\b"
        r"|\b(?:married|divorced?|engaged|dating|broke up|split up|separated|wedding)\b"
        r"|\b(?:am|i'm|user is) single\b",
    ),
    "manager": (
        "manager boss report supervisor",
        r"\b(?:manager|boss|supervisor) is\b|\breports? to\b|\bnew (?:manager|boss|supervisor)\b",
    ),
    "working hours": ("full part time week", r"\b(?:full|part)[- ]time\b|\bworks? \w+ (?:days|hours) a week\b"),
    "workplace": (
        "remote office hybrid home",
        r"\bwork\w* (?:\w+ )?(?:remotely|from home|(?:from|in|at) the office)|\b(?:fully|gone|went) remote\b"
        r"|\b(?:go\w*|back) (?:in)?to the office\b",
    ),
    "studies": (
        "study major degree graduate student university college",
        r"\b(?:studying|major(?:s|ing)? in|my major|graduated|enrolled|student at|dropped out)\b",
    ),
    "children": (
        "kid child children baby pregnant born",
        r"\b(?:no|one|two|three|four|\d|first|second|third) (?:kids?|child|children)\b|\bpregnant\b|\bbaby\b",
    ),
    "release date": (
        "launch release ship deadline",
        r"\b(?:launch|release|deadline|go-live)\w* (?:date|is|in|on|was|has|slipped|moved|postponed)\b",
    ),
    "port": ("port listen", r"\bport \d|\blistens? on\b"),
    "rate limit": ("rate limit request", r"\brate[- ]limit\b|\brequests (?:a|per) (?:second|minute|hour|day)\b"),
    "time zone": ("timezone zone utc gmt", r"\btime ?zone\b|\b(?:utc|gmt) ?[+-]\d"),
    "theme": ("dark light theme mode", r"\b(?:dark|light) (?:mode|theme)"),
    "length of answers": (
        "answer reply response explanation",
        r"^(?=.*\b(?:answer|repl[yi]|response|explanation))(?=.*\b(?:short|brief|concise|terse|long|detailed|thorough"
        r"|verbose))",
    ),
    "language of answers": (
        "answer reply respond",
        r"\b(?:answer|reply|respond)\w* (?:to me |only )?in (?:\w+(?:ish|an|ese|ch)|hindi|arabic)\b",
    ),
}

# These tell of a change too, beside `english.CHANGE`.
ENDS_A_STATE = (
    r"\b(?:dropped|died|passed away|lifted|ended|handed|doubled|halved|extended|shortened|rewrote|retired"
    r"|broke up|again|actually|correction|turns out|from now on|going forward|pushed (?:back|to)|brought forward"
    r"|called off|(?:gone|went) (?:off|over)|rebranded|back to|down to|stop|since|ported|rebuilt"
    r"|rewritten|converted|swapped|merged|split|removed|reverted|deprecated|bumped|scaled|grown|slipped|cut)\b"
)
# `english.CHANGE` matches these words too, but they usually add a fact and do not make an older one untrue.
BEGINS_SOMETHING = r"\b(?:new|joined|started)\b"

# An entry on work that is planned or going on is out of date once another says that it is over.
UNDER_WAY = (
    r"\b(?:next|plan\w*|will|to-?do|starts?|in progress|waiting|still|pending|blocked|broken|flaky|fails|due|half"
    r"|(?:is|am|are|i'm|we're) \w+ing)\b"
)
FINISHED = (
    r"\b(?:done|finished|completed?|shipped|landed|merged|released|(?:is|went) live|fixed|solved|resolved"
    r"|approved|signed|shelved|dropped|cancell?ed)\b"
)
NUMBER = r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|thirty|forty|fifty|hundred)\b"

# Two statements that share only these words have nothing in common.
EMPTY_WORDS = frozenset(
    {"use", "prefer", "like", "never", "now", "new", "every", "want", "get", "go", "switch", "change"}
)
