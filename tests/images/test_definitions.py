"""What `queen service dockerfile|compose|kubernetes` print. test_image.py runs it."""

import os
import re

import pytest
import yaml

from support import needs
from support.app import SCRIPTS
from support.image_site import as_the_comments_show

FORMATS = ("dockerfile", "compose", "kubernetes")
HOSTILE = "/a b/$(HOME)/$$/%/'\"\\: #{}\U0001f41d"
EVERYTHING = [
    *("--image", "registry.test/app@sha256:" + "0" * 64, "--name", "123", "--user", "1000:0"),
    *("--app-dir", HOSTILE, "--shutdown-grace", "4000"),
    *("--queen", "/usr/local/bin/queen", "--php", "php84", "--init", "/sbin/tini"),
]
CLUSTER = [
    *("--env-from", "secret/app", "--env-from", "configmap/1.2", "--state-dir", "/run/state"),
    *("--requests", "cpu=0.5,memory=512Mi", "--limits", "memory=1Gi"),
    *("--replicas", "3", "--coordinated"),
]


def printed(app, *words):
    return app.queen("service", *words).ok().out


def pod_of(text):
    return yaml.safe_load(text)["spec"]["template"]["spec"]


def restricted_violations(pod):
    """The controls of the Pod Security Standards' `restricted` level, with `baseline`'s."""
    found = [key for key in ("hostNetwork", "hostPID", "hostIPC") if pod.get(key)]
    kinds = {"name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral"}
    kinds |= {"persistentVolumeClaim", "projected", "secret"}
    found += [kind for volume in pod.get("volumes", ()) for kind in set(volume) - kinds]
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        context = pod["securityContext"] | container["securityContext"]
        rules = {
            "escalation": context.get("allowPrivilegeEscalation") is False,
            "non-root": context.get("runAsNonRoot") is True and context.get("runAsUser") != 0,
            "seccomp": context["seccompProfile"]["type"] in ("RuntimeDefault", "Localhost"),
            "capabilities": context.get("capabilities") == {"drop": ["ALL"]},
            "host ports": "ports" not in container,
        }
        found += [rule for rule, holds in rules.items() if not holds]
        loosening = ("privileged", "procMount", "seLinuxOptions", "appArmorProfile", "sysctls")
        found += [key for key in (*loosening, "windowsOptions") if key in context]
    return found


@pytest.mark.parametrize("words", [[], EVERYTHING + CLUSTER], ids=["plain", "every option"])
def test_the_deployment_is_valid_and_restricted(app, words):
    text = printed(app, "kubernetes", *words)
    edited = as_the_comments_show(text)
    both = app.write("deployment.yaml", f"{text}---\n{edited}")
    app.run(SCRIPTS / "kubernetes-validate", "--strict", both).ok()
    pod = pod_of(text)
    assert restricted_violations(pod) == restricted_violations(pod_of(edited)) == []
    assert pod["automountServiceAccountToken"] is False
    storage = pod_of(edited)["containers"][0]["volumeMounts"][-1]["mountPath"]
    assert storage == f"{HOSTILE if words else '/app'}/storage"
    assert "readOnlyRootFilesystem" not in text
    assert [volume["name"] for volume in pod.get("volumes", ())] == (["state"] if words else [])


def test_those_two_checks_can_fail(app):
    text = printed(app, "kubernetes", *CLUSTER).replace("livenessProbe", "lifenessProbe")
    assert app.run(SCRIPTS / "kubernetes-validate", "--strict", app.write("bad.yaml", text)).code
    loose = text.replace("Escalation: false", "Escalation: true").replace("emptyDir", "hostPath")
    assert set(restricted_violations(pod_of(loose))) == {"escalation", "hostPath"}


def test_two_masters_never_overlap_unless_they_coordinate(app):
    plain = yaml.safe_load(printed(app, "kubernetes"))["spec"]
    assert "replicas" not in plain and plain["strategy"] == {"type": "Recreate"}
    app.queen("service", "kubernetes", "--replicas", "2").fails(78, "settings.invalid", "--coord")
    text = printed(app, "kubernetes", *CLUSTER)
    rolling = yaml.safe_load(text)["spec"]
    assert (rolling["replicas"], rolling["strategy"]) == (3, {"type": "RollingUpdate"})
    switch = {"name": "QUEEN_SUPERVISOR_COORDINATION", "value": "true"}
    assert switch in pod_of(text)["containers"][0]["env"]


def test_an_apply_leaves_an_autoscalers_number_alone_unless_one_is_given(app):
    assert "replicas" not in yaml.safe_load(printed(app, "kubernetes", "--coordinated"))["spec"]
    assert yaml.safe_load(printed(app, "kubernetes", "--replicas", "0"))["spec"]["replicas"] == 0


def test_readiness_by_queen_needs_its_verdict_and_a_storage_that_can_be_written(app):
    needs.program("php")
    queen = app.write("it's queen", '#!/bin/sh\necho "$@"; exit $VERDICT\n')
    queen.chmod(0o755)
    (container,) = pod_of(printed(app, "kubernetes", "--queen", queen))["containers"]
    probe = container["readinessProbe"]["exec"]["command"]
    (app.path / "storage").mkdir(exist_ok=True)
    for verdict in (0, 1):
        result = app.run(*probe, env={"VERDICT": verdict})
        assert (result.code, result.out) == (verdict, "supervisor status --check\n")
    result = app.run(*probe, env={"VERDICT": 0, "LARAVEL_STORAGE_PATH": app.path / "gone"})
    assert result.code == 1 and f"cannot write {app.path}/gone" in result.out
    queen.unlink()
    assert app.run(*probe).code != 0


def test_each_option_reaches_the_deployment_as_text(app):
    pod = pod_of(printed(app, "kubernetes", *EVERYTHING, *CLUSTER))
    (container,), artisan = pod["containers"], f"{HOSTILE.replace('$', '$$')}/artisan"
    assert container["workingDir"] == HOSTILE and container["command"][0] == "/sbin/tini"
    assert container["command"][-4:] == ["--php", "php84", "--artisan", artisan]
    assert container["livenessProbe"]["exec"]["command"][0] == "/usr/local/bin/queen"
    assert container["envFrom"] == [
        {"secretRef": {"name": "app"}},
        {"configMapRef": {"name": "1.2"}},
    ]
    assert container["resources"] == {
        "requests": {"cpu": "0.5", "memory": "512Mi"},
        "limits": {"memory": "1Gi"},
    }
    (state,) = container["volumeMounts"]
    assert state == {"name": "state", "mountPath": "/run/state", "subPath": "private"}
    assert (pod["securityContext"]["runAsUser"], pod["securityContext"]["runAsGroup"]) == (1000, 0)
    assert pod["terminationGracePeriodSeconds"] == 4015 and pod["shareProcessNamespace"] is False
    assert container["lifecycle"]["preStop"]["exec"]["command"][0] == "php84"


@pytest.mark.parametrize("words", [[], EVERYTHING], ids=["plain", "every option"])
def test_the_compose_file_is_valid(app, words):
    text = printed(app, "compose", *words)
    check = (SCRIPTS / "check-jsonschema", "--builtin-schema", "vendor.compose-spec")
    edited = app.write("edited.yaml", as_the_comments_show(text))
    app.run(*check, app.write("compose.yaml", text), edited).ok()
    (service,) = yaml.safe_load(text)["services"].values()
    if words:
        assert service["working_dir"] == HOSTILE.replace("$", "$$") and "build" not in service
        assert service["init"] is False and service["entrypoint"][0] == "/sbin/tini"
    else:
        assert "env_file" not in service
        assert (service["stop_signal"], service["stop_grace_period"]) == ("SIGTERM", "3600s")
        assert app.run(*check, app.write("compose.yaml", text.replace("restart", "again"))).code


@pytest.mark.parametrize("kind", FORMATS)
def test_nothing_of_this_host_is_printed(app, kind):
    plain = app.queen("service", kind, cwd="/").ok().out
    app.write(".env", "QUEEN_SUPERVISOR_STATE_DIRECTORY=/home/me/state\n")
    env = {"QUEEN_SUPERVISOR_TRUSTED_OWNER": 501, "QUEEN_SUPERVISOR_INSTALL_PATH": "/home/me/bin"}
    user = None
    if os.geteuid() == 0:
        needs.commands_for_other_users()
        user = needs.STRANGER
    assert app.queen("service", kind, env=env, user=user).ok().out == plain


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        *((kind, "--user", "www-data") for kind in ("compose", "kubernetes")),
        *(("kubernetes", "--user", user) for user in ("0", "1:", "-1", "4294967295")),
        *(("kubernetes", name, "a\nb") for name in ("--image", "--init", "--queen", "--name")),
        *(("kubernetes", "--limits", text) for text in ("memory=512m", "1Gi", "cpu=1,cpu=2")),
        *(("kubernetes", "--state-dir", path) for path in ("/", "/app", "/tmp", "//opt")),
        *(("kubernetes", "--state-dir", f"/app/{name}") for name in ("storage", "storage/app")),
        ("kubernetes", "--env-from", "app"),
        ("compose", "--app-dir", "app"),
        ("compose", "--php", " "),
        *(("dockerfile", "--base", name) for name in ("php AS x", "${A B}", "$(id)", "a\n")),
    ],
)
def test_a_value_that_cannot_work_is_refused_by_its_name(app, kind, option, value):
    assert app.queen("service", kind, option, value).fails(78, "settings.invalid", option).out == ""


def test_placeholders_are_printed_as_text_and_nothing_else_has_a_dollar_sign(app):
    """envsubst, which fills them in, would also blank a variable of the preStop hook's PHP."""
    words = ("--image", "${IMAGE}", "--name", "${APP}-queen")
    more = ("--env-from", "secret/$APP", "--limits", "memory=${MEMORY}")
    text = printed(app, "kubernetes", *words, *more)
    assert set(re.findall(r"\$[{\w}]*", text)) == {"${IMAGE}", "${APP}", "$APP", "${MEMORY}"}
    assert pod_of(text)["containers"][0]["image"] == "${IMAGE}"
    services = yaml.safe_load(printed(app, "compose", *words))["services"]
    assert services["${APP}-queen"]["image"] == "${IMAGE}"
    helm = '{{ .Values.image }}", # '
    assert pod_of(printed(app, "kubernetes", "--image", helm))["containers"][0]["image"] == helm


@pytest.mark.parametrize(("first", "code"), [("FROM php", 78), ("from php as app\r", 0)])
def test_stages_are_appended_only_to_a_dockerfile_that_has_their_base(app, first, code):
    before = app.write("Dockerfile", f"{first}\n").read_bytes()
    assert app.run("sh", "-c", f"{SCRIPTS}/queen service dockerfile >> Dockerfile").code == code
    assert ((app.path / "Dockerfile").read_bytes() == before) == bool(code)
    app.queen("service", "dockerfile").ok()
