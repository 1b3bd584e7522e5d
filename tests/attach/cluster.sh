#!/usr/bin/env bash
# Three Kafka brokers with SASL over TLS, each in a network namespace behind an sshd of its own.
#
#   unshare --net --mount --pid --fork --kill-child tests/attach/cluster.sh FOLDER JARS
#
# It prints `ready`, and lasts until its standard input closes. There is no systemd here, so `sudo` and
# `systemctl` are stand-ins. Every password begins with FAKE.
set -euo pipefail
rig=$1 jars=$2
cd "$rig"
exec 3>&1 >rig.log 2>&1
mount -t tmpfs tmpfs /run
mkdir /run/sshd bin
ip link set lo up
ip link add switch type bridge
ip address add 192.0.2.254/24 dev switch
ip link set switch up

for name in broker stranger; do
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$name" \
    -addext subjectAltName=IP:192.0.2.1,IP:192.0.2.2,IP:192.0.2.3 -keyout $name.key -out $name.pem
done
openssl pkcs12 -export -inkey broker.key -in broker.pem -passout pass:FAKE-store -out broker.p12
keytool -importkeystore -srckeystore broker.p12 -srcstorepass FAKE-store \
  -destkeystore broker.jks -deststoretype JKS -deststorepass FAKE-store &
keytool -importcert -noprompt -file broker.pem -keystore trust.jks -storetype JKS -storepass FAKE-store &
ssh-keygen -q -t ed25519 -N '' -f key
wait

cat >client.properties <<END
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
  username="user" password="FAKE-login";
ssl.truststore.location=$rig/trust.jks
ssl.truststore.password=FAKE-store
ssl.keystore.location=$rig/broker.jks
ssl.keystore.password=FAKE-store
END
cat >bin/ssh <<END
#!/bin/sh
exec $(command -v ssh) -F none -i $rig/key -oStrictHostKeyChecking=no -oUserKnownHostsFile=$rig/known_hosts "\$@"
END
printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
cat >bin/kafka-java <<END
#!/bin/sh
exec $(command -v java) -Xmx256m -Xshare:auto -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -cp '$jars/*' "\$@"
END
# The broker holds a lock for as long as it lives.
cat >bin/systemctl <<'END'
#!/bin/sh
cd "$HOME"
case $1 in
  start) flock -n alive sh -c 'kafka-java kafka.Kafka server.properties >>output 2>&1 </dev/null & echo $! >pid' || true ;;
  stop) kill "$(cat pid)" && flock alive true ;;
  kill) kill -s "${2#--signal=}" "$(cat pid)" && { [ "$2" != --signal=KILL ] || flock alive true; } ;;
esac
END
chmod +x bin/*
PATH=$rig/bin:$PATH

for id in 1 2 3; do
  home=$rig/n$id ip=192.0.2.$id
  mkdir "$home"
  ip netns add n$id
  ip link add port$id type veth peer eth0 netns n$id
  ip link set port$id master switch up
  ip -n n$id address add $ip/24 dev eth0
  ip -n n$id link set eth0 up
  ip -n n$id link set lo up
  cat >"$home/server.properties" <<END
process.roles=broker,controller
node.id=$id
log.dirs=$home/data
controller.quorum.voters=1@192.0.2.1:9091,2@192.0.2.2:9091,3@192.0.2.3:9091
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
listeners=CONTROLLER://$ip:9091,PLAINTEXT://$ip:9092,SASL_SSL://$ip:9093
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.ssl.client.auth=required
ssl.keystore.location=$rig/broker.jks
ssl.keystore.password=FAKE-store
ssl.truststore.location=$rig/trust.jks
min.insync.replicas=2
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=300
replica.lag.time.max.ms=4000
replica.socket.timeout.ms=3000
request.timeout.ms=5000
offsets.topic.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
END
  ip netns exec n$id "$(command -v sshd)" -f /dev/null -h "$rig/key" -oPidFile=none -oStrictModes=no \
    -oAuthorizedKeysFile="$rig/key.pub" -oPasswordAuthentication=no -oSetEnv="HOME=$home PATH=$PATH"
  {
    kafka-java kafka.tools.StorageTool format --cluster-id floodmark-attached-AAAA \
      --config "$home/server.properties" --add-scram 'SCRAM-SHA-512=[name=user,password=FAKE-login]'
    ssh $ip systemctl start kafka
    timeout 120 bash -c "until exec 4<>/dev/tcp/$ip/9093; do sleep 0.2; done 2>/dev/null"
  } </dev/null &
done
for id in 1 2 3; do wait -n; done
echo ready >&3
cat >/dev/null
