#!/bin/bash
# hexward's sandbox: stands in for ssh, and has the proxy fetch. Git's last two arguments are the login and the command.
proxy=${ALL_PROXY#http://}
exec 3<>"/dev/tcp/${proxy/://}" || exit 255
printf 'CONNECT %s HTTP/1.1\r\nSsh-Login: %s\r\nSsh-Command: %s\r\nGit-Protocol: %s\r\n\r\n' "$1" "${@: -2}" "${GIT_PROTOCOL-}" >&3
read -r _ status _ <&3
while read -r line <&3 && [[ $line != $'\r' ]]; do :; done
[[ $status == 200 ]] || exit 255
cat <&3 &
# Git sees the server's end only if nothing else holds its pipe.
exec >&-
cat >&3
kill $! 2>/dev/null
exit 0
