"""Stand-ins for Docker's php and python images, made of this machine's own Debian packages.

Neither has pip or apt, so a build on them can reach no package index.
"""

from support import needs

PHP = "docker.io/library/php:8.4-fpm"
PYTHON = "docker.io/library/python:3.13-slim"

# `add` copies programs and folders to the same paths under root/, with the libraries they load.
_ADD = r"""
    add() {
        tar -c $(find "$@" -maxdepth 0 -type d) | tar -x -C root
        cp -L --parents $(find -L "$@" -maxdepth 0 -type f) root
        ldd $(find -L "$@" -maxdepth 2 -type f \( -name '*.so' -o -path '*bin/*' \)) 2>&1 |
            awk '/\(0x/ && $(NF-1) ~ /^\// {print $(NF-1)}' | sort -u |
            xargs cp -Ln --parents -t root
    }
    mkdir -p root/etc root/root; mkdir -m 1777 root/tmp
    for name in bin sbin lib lib64; do mkdir -p root/usr/$name; ln -s usr/$name root/$name; done
"""
_PHP = r"""
    add /usr/bin/php /usr/bin/composer /usr/bin/setpriv /bin/sh /bin/grep /bin/sed \
        $(dpkg --listfiles coreutils | grep -E '^(/usr)?/bin/.') \
        /etc/php /usr/lib/php /usr/share/php /usr/share/zoneinfo /etc/ssl/certs/ca-certificates.crt
    printf 'root:x:0:0::/root:/bin/sh\nwww-data:x:33:33::/var/www:/bin/sh\n' > root/etc/passwd
    printf 'root:x:0:\nwww-data:x:33:\n' > root/etc/group
"""
_PYTHON = r"""
    add /usr/bin/python3 $(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
    rm -rf root/usr/lib/python3*/config-* root/usr/lib/python3*/ensurepip
"""


def load(containers):
    """Python's image has PHP too, because the sample engine is written in it."""
    needs.program("dpkg")
    as_fpm = """
        ENV PATH=/usr/bin COMPOSER_ALLOW_SUPERUSER=1 COMPOSER_DISABLE_NETWORK=1
        STOPSIGNAL SIGQUIT
        ENTRYPOINT ["/usr/bin/env"]
    """
    for tag, base, script, settings in (
        (PHP, "scratch", _PHP, as_fpm),
        (PYTHON, PHP, _PYTHON, "ENTRYPOINT []"),
    ):
        folder = containers.call("mktemp", "--directory").ok().out.strip()
        containers.call("sh", "-ec", f"cd {folder}; {_ADD} {script}").ok()
        containers.derive(tag, f"FROM {base}\nCOPY root /\n{settings}", folder)
        containers.call("rm", "-r", folder).ok()
