"""The workload: what people do with the real client. A new feature joins the test as one more scene.

A scene must end the same in whatever order its articles travel, since the privacy delay shuffles them. Where
order matters, as when a ban must not overtake a post, use a low-latency group and `let_spread`.

The first part of a group's name decides how far it goes; see `layout.rs`.
"""

import io

from PIL import Image
from stage import SITES
from unseenet.client import naming

SCENES = []

THUMBS_UP, LAUGHTER = "👍", "😂"


def scene(play):
    SCENES.append(play)
    return play


def noise_picture(stage):
    file = io.BytesIO()
    Image.frombytes("RGB", (48, 48), stage.random.randbytes(48 * 48 * 3)).save(file, "PNG")
    return file.getvalue()


@scene
async def profiles_and_state(stage):
    for site in SITES:
        person = stage.person("pat", site)
        for edition in stage.several():
            await person.publish_profile({"v": 1, "about": f"Edition {edition} – så der."})
        person.add_contact(stage.person("friend").key, "friend")
        assert await person.sync_state() == "written"


@scene
async def kinds_that_one_site_refuses(stage):
    person = stage.person("pat", stage.random.choice(("a", "b")))
    await person.publish_picture(person.make_picture(noise_picture(stage), "Noise"))
    site = await person.start_personal_group("site", attachments={})
    for path in ("index", "index", "notes/old"):
        await person.fetch_group(site)
        await person.put_page(site, path, stage.text())
    await person.fetch_group(site)
    await person.remove_page(site, "notes/old")


@scene
async def a_key_ripens_further(stage):
    person = stage.person("pat")
    group = await person.found("pushed.ripening", "open")
    await person.write(group)
    while person.ripening().level < 1:
        assert await person.ripen_segment()
    await person.publish_ripening()
    await person.publish_profile({"v": 1, "about": "Riper."})
    for _ in stage.several():
        await person.write(group)


@scene
async def private_messages(stage):
    ann, bob = stage.person("ann"), stage.person("bob")
    for person in (ann, bob):
        await person.ensure_inbox()
    letter = await ann.send_private(bob.my_inbox, "Sealed", stage.text())
    await bob.send_private(ann.my_inbox, "Re: Sealed", stage.text(), references=[letter])
    await ann.send_private(bob.my_inbox, "Unsigned", stage.text(), anonymous=True)
    await bob.send_chat(f"contact:{ann.key}", stage.text())
    await ann.share_profile(bob.my_inbox, {"v": 1, "about": "For your eyes."})
    group = await ann.found(stage.public("mentions"), "open")
    post = await ann.write(group)
    assert await ann.send_mention_notices(group, post, "Look", "post", [bob.key], delay=0) == 1


@scene
async def a_personal_feed(stage):
    owner, fan = stage.neighbours("owner", "fan")
    feed = await owner.start_personal_group("feed", attachments={})
    for _ in stage.several():
        post = await owner.write(feed)
        await owner.write(feed, answering=await fan.write(feed, answering=post))
        await fan.react(await fan.read(feed, post), THUMBS_UP)


@scene
async def a_name_is_revoked(stage):
    holder = stage.person("holder")
    # Left to itself, the client would found this group with the postage of the public network.
    await holder.found("names", "channel", view="data")
    await naming.revoke_subname(holder, "someone.holder")


@scene
async def an_open_group(stage):
    owner = stage.person("owner")
    group = await owner.found(stage.public("open"), "open", rules="Be kind.")
    for site in SITES:
        ann, bob = stage.neighbours("ann", "bob", site=site)
        await bob.write(group, answering=await ann.write(group))
        await ann.chat(group)
        draft = await ann.write(group)
        for _ in stage.several():
            draft = await ann.edit(await ann.read(group, draft), "Edited", stage.text())
        await bob.cancel(await bob.read(group, await bob.write(group)), "Sorry.")
    await owner.post(group, "Nearly the largest", ".sixty kilobytes\n" * 3300)
    await owner.update_group(group, description="A new description")
    await owner.pin(group, await owner.write(group), "Read this first.")


@scene
async def a_moderated_group(stage):
    owner, moderator, writer = stage.neighbours("owner", "moderator", "writer")
    for person in (owner, moderator):
        await person.ensure_inbox()
    group = await owner.found(stage.public("moderated"), "moderated")
    # The client posts an approved article without its author's Key-Ripening, so the group must waive that.
    owner.group_entry(group)["manifest"]["min_ripe"] = "-"
    await owner.set_role(group, "moderators", moderator.key)
    await moderator.write(group)
    await writer.write(group)
    await moderator.fetch_group(moderator.my_inbox)
    [(envelope, submission)] = moderator.submissions()
    await moderator.approve_submission(envelope, submission)
    await moderator.withdraw(group, await owner.write(group), "Off topic.")


@scene
async def a_channel(stage):
    owner, poster, reader = stage.neighbours("owner", "poster", "reader")
    name = stage.public("channel")
    group = await owner.found(name, "channel", comments="open", extra={"reactions": [THUMBS_UP, LAUGHTER]})
    await owner.set_role(group, "posters", poster.key)
    post = await poster.write(group)
    await reader.write(group, answering=post)
    for emoji in (THUMBS_UP, LAUGHTER):
        await reader.react(await reader.read(group, post), emoji)
    await owner.pin(group, post)
    await owner.pin(group, post, unpin=True)


@scene
async def posts_right_behind_an_invitation(stage):
    owner, member = stage.neighbours("owner", "member")
    group = await owner.found("pushed.invited", "closed")
    await owner.invite(group, member.key)
    for _ in stage.several():
        await member.write(group, answering=await owner.write(group))
    await member.edit(await member.read(group, await member.write(group)), "Edited", stage.text())
    await member.share_profile(group, {"v": 1, "about": "Among friends."})


@scene
async def posts_right_behind_a_new_key(stage):
    owner, member, outcast = stage.neighbours("owner", "member", "outcast")
    group = await owner.found(stage.public("rekeyed"), "closed")
    for person in (member, outcast):
        await owner.invite(group, person.key)
    await owner.remove_member(group, outcast.key)
    for _ in stage.several():
        await member.write(group)
        await owner.chat(group)


@scene
async def a_member_is_removed_from_a_chat(stage):
    owner, member, outcast = (stage.person(name) for name in ("owner", "member", "outcast"))
    group = await owner.found(stage.public("closed-chat"), "closed", low_latency=True, view="chat")
    for person in (member, outcast):
        await owner.invite(group, person.key)
    stage.let_spread(*[await person.chat(group) for person in (owner, member, outcast)])
    await owner.remove_member(group, outcast.key)
    for person in (owner, member):
        await person.chat(group)


@scene
async def a_chat_across_the_network(stage):
    owner = stage.person("owner")
    people = [stage.person("pat", site) for site in SITES]
    group = await owner.found(stage.public("chat"), "open", low_latency=True, view="chat")
    lines = [await person.chat(group) for _ in stage.several() for person in people]
    stage.let_spread(*lines)
    ann, bob, troll = people
    stage.let_spread(await troll.react(await troll.read(group, lines[0]), LAUGHTER))
    await ann.edit(await ann.read(group, lines[0]), "", stage.text())
    # The same emoji a second time takes the reaction back.
    for _ in range(2):
        await ann.react(await ann.read(group, lines[1]), THUMBS_UP)
    await owner.withdraw(group, lines[2], "Rude.")
    await owner.ban(group, troll.key, "Rude.")
    await bob.chat(group)


@scene
async def groups_are_removed(stage):
    for site in SITES:
        owner = stage.person("owner", site)
        busy = await owner.found("pushed.busy", "open", low_latency=True)
        stage.let_spread(*[await owner.write(busy) for _ in stage.several()])
        await owner.remove_group(busy)
        brief = await owner.found(stage.public("brief"), "open")
        await owner.write(brief)
        await owner.remove_group(brief)


@scene
async def local_groups(stage):
    for site in SITES:
        owner = stage.person("owner", site)
        lasting = await owner.found(stage.public("local"), "open", local=True, low_latency=site == "b")
        await owner.write(lasting)
        await owner.withdraw(lasting, await owner.write(lasting))
        await owner.update_group(lasting, title="Still local")
        # The server lists a local group's removal to whoever pulls, so only an unpulled one is kept back.
        removed = await owner.found("pushed.local-removed", "open", local=True)
        await owner.write(removed)
        await owner.remove_group(removed)


@scene
async def groups_that_settings_confine(stage):
    for hierarchy, sites in (("pulled", "ac"), ("inner", "ac"), ("unwanted", "c"), ("excluded", "a")):
        for site in sites:
            owner = stage.person("owner", site)
            lasting = await owner.found(f"{hierarchy}.lasting", "open")
            for _ in stage.several():
                await owner.write(lasting)
            await owner.remove_group(await owner.found(f"{hierarchy}.removed", "open"))


@scene
async def files(stage):
    """It is played last, since a node that stops forgets which files it was collecting."""
    allows_files = {"attachments": {"max_size": 1 << 20}}
    for name, site in (("fetched.files", "a"), (stage.public("files"), stage.any_site())):
        owner = stage.person("owner", site)
        group = await owner.found(name, "open", low_latency=True, extra=allows_files)
        for _ in stage.several():
            await owner.attach(group, *(stage.random.randint(1, 70_000) for _ in stage.several()))
        await owner.write(group)
        await owner.cancel(await owner.read(group, await owner.attach(group, 1000)), "Sorry.")
    # The nodes do not carry the files of other groups.
    other = await owner.found("pushed.other", "open", low_latency=True, extra=allows_files)
    await owner.attach(other, 1000)
