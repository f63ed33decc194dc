kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
cgroupDriver: systemd
podPidsLimit: 1024
tlsCertFile: /etc/kubernetes/member.crt
tlsPrivateKeyFile: /etc/kubernetes/member.key
authentication:
  x509:
    clientCAFile: /etc/kubernetes/authority.crt
