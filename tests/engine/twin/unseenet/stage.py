"""Real clients that write to a scratch node, and the record of what they did."""

import json
import random
from dataclasses import replace
from pathlib import Path

from unseenet.client import session
from unseenet.client.headless import KeyStore
from unseenet.core.crypto import Identity

SITES = ("a", "b", "c")

# What the nodes charge before the surcharge for a young key. The client's own default takes minutes.
POSTAGE_BITS = 6

AWKWARD_LINES = (
    "An ordinary line.",
    ".",
    "..",
    ".a line that begins with a dot",
    "",
    "QUIT",
    "Path: not!a!header",
    "\ttabs and trailing spaces  ",
    "Blåbærgrød, 日本語 and 🦀.",
    "A line separator \u2028 and a next line \u0085 end no line.",
    "long " * 400,
)


class Person(session.Session):
    """A client with one key. What it posts is recorded as posted at its `site`."""

    def __init__(self, stage, name, site):
        identity = Identity.from_seed(stage.random.randbytes(32))
        store = KeyStore(identity, stage.directory / f"{identity.fingerprint}.json", name)
        super().__init__(store, status=lambda text: None)
        self.stage, self.site, self.key = stage, site, identity.key_text
        self.add_node(stage.address)

    async def _connect(self, address=None, quiet=False):
        # Only an onion address starts Tor, so this rules out Tor as well as the built-in public nodes.
        assert address in (None, self.stage.address), f"the client would dial {address}"
        return await super()._connect(address, quiet)

    async def _send_article(self, article, node=None, blobs=()):
        message_id = await super()._send_article(article, node, blobs)
        self.stage.record_post(self, article, blobs)
        return message_id

    async def found(self, name, kind, **settings):
        return await self.create_group(name, kind, description=name, min_pow=POSTAGE_BITS, **settings)

    async def attach(self, group, *sizes):
        """Posts a file of each size."""
        paths = [self.stage.directory / f"file-{number}.bin" for number in range(len(sizes))]
        for path, size in zip(paths, sizes, strict=True):
            path.write_bytes(self.stage.random.randbytes(size))
        await self.fetch_group(group)
        return await self.post(group, "Files", self.stage.text(), files=self.prepare_files(paths))

    async def write(self, group, answering=None):
        """Reads the group and posts to it."""
        await self.fetch_group(group)
        references = [*self.find_message(group, answering).references, answering] if answering else None
        return await self.post(group, "Ærø and elsewhere", self.stage.text(), references)

    async def chat(self, group):
        await self.fetch_group(group)
        return await self.send_chat(group, self.stage.text())

    async def read(self, group, message_id):
        await self.fetch_group(group)
        message = self.find_message(group, message_id)
        # As when it is shown, so that an edit of it names all earlier versions and not only the last.
        return replace(message, versions=message.supersedes)


class Stage:
    """One scene's people and chance. Scenes share no key and no group, so they can be interleaved at will."""

    def __init__(self, scene, seed, address, directory):
        self.scene, self.address, self.directory = scene, address, Path(directory)
        self.random = random.Random(f"{seed} {scene}")
        self.people = []
        self.local_groups = set()

    def person(self, name, site=None):
        self.people.append(Person(self, name, site or self.any_site()))
        return self.people[-1]

    def neighbours(self, *names, site=None):
        """People at one site, who need not wait for each other's articles to travel."""
        site = site or self.any_site()
        return [self.person(name, site) for name in names]

    def any_site(self):
        return self.random.choice(SITES)

    def public(self, name):
        """A name for a group that goes everywhere. Where nobody pulls, a pull cannot hide a lost push."""
        return f"{self.random.choice(('pushed', 'everywhere'))}.{name}"

    def text(self):
        # Dates are coarse, so two posts with the same text would be one article.
        greeting = f"Hello, number {self.random.getrandbits(64)}."
        return "\n".join([greeting, *self.random.choices(AWKWARD_LINES, k=self.random.randint(0, 8))]) + "\n"

    def several(self):
        return range(self.random.randint(2, 4))

    def record_post(self, person, article, blobs):
        control = (article.control or [None])[0]
        if control == "manifest" and json.loads(article.body).get("local"):
            self.local_groups.add(article.group)
        self.record(
            action="post",
            site=person.site,
            id=article.message_id,
            group=article.group,
            control=control,
            is_local=article.group in self.local_groups,
            text=article.to_bytes().decode(),
            files={blob_id: content.hex() for blob_id, content in blobs},
        )

    def let_spread(self, *message_ids):
        """Holds the scene back until these articles are wherever they will go."""
        self.record(action="let_spread", ids=message_ids)

    def record(self, **step):
        with open(self.directory / "steps.jsonl", "a") as steps:
            print(json.dumps({"scene": self.scene, **step}), file=steps)
