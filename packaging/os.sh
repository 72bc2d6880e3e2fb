#!/bin/sh
# Raises the kernel's limits to what a broker needs, now and after a reboot. It lowers none.
set -eu

usage() {
    echo "usage: os.sh [--dry-run] [--root DIR]"
    echo "  --dry-run   say what would change, and change nothing"
    echo "  --root DIR  use DIR/proc and DIR/etc"
}

root='' dry_run=false
while [ $# -gt 0 ]; do
    case $1 in
    --dry-run) dry_run=true ;;
    --root) root=${2:?--root needs a folder} && shift ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done

# Adds a line to a file that only this script writes, in place of any that starts the same way.
keep() {
    file=$root$1 start=$2 value=$3
    echo "$file: $start $value"
    if $dry_run; then return; fi
    mkdir -p "${file%/*}"
    others=$(grep -svF -- "$start " "$file" || true)
    printf '%s\n' ${others:+"$others"} "$start $value" >"$file"
}

raise() {
    name=$1 wanted=$2
    live=$root/proc/sys/$(echo "$name" | tr . /)
    now=$(cat "$live")
    if [ "$now" -ge "$wanted" ]; then
        echo "$name is $now, which is enough"
        return
    fi
    echo "$name: $now -> $wanted"
    $dry_run || echo "$wanted" >"$live"
    keep /etc/sysctl.d/60-apogee.conf "$name =" "$wanted"
}

if ! $dry_run && [ ! -w "$root/etc" ]; then
    echo "error: cannot write to $root/etc; run this as root, or with --dry-run" >&2
    exit 1
fi

# Servers ask for this backlog, for when all clients reconnect at once.
raise net.core.somaxconn 4096
# A segment of the log may be a mapping, and segments may be small.
raise vm.max_map_count 262144

# Each client is a descriptor. A broker raises its own soft limit to the hard one.
files=524288
for who in '*' root; do
    set_to=$(cat "$root/etc/security/limits.conf" "$root"/etc/security/limits.d/*.conf 2>/dev/null |
        awk -v who="$who" '$1 == who && ($2 == "hard" || $2 == "-") && $3 == "nofile" { n = $4 }
            END { print n }')
    case $set_to in
    unlimited | infinity | -1) set_to=$files ;;
    esac
    if [ "${set_to:-0}" -ge "$files" ]; then
        echo "the limit on open files for $who is enough"
    else
        keep /etc/security/limits.d/90-apogee.conf "$who hard nofile" "$files"
    fi
done
echo "A new limit on open files holds from the next login. A systemd unit needs LimitNOFILE=$files."
