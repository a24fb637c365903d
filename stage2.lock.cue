// Written by veneer. Do not edit: run `veneer lock` or `veneer release`.

format: 1
targets: "0.30.0": {
	vllm: "0.30.0"
	base: {
		image:  "docker.io/vllm/vllm-openai"
		tag:    "v0.30.0"
		digest: "sha256:8a69ffad015f138d7170c4ddc429e230a3bc1c1719f67e14324749df200a4b90"
	}
}
