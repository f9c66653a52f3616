# frozen_string_literal: true

Puppet::Type.newtype(:nodetrust_secret) do
  @doc = <<~DOC
    @summary Carries a secret to the exec of the same title, which has no parameter that could hide one.
    @api private
  DOC

  newparam(:name) do
    desc 'The title of an exec whose provider is nodetrust.'
  end

  newparam(:value) do
    desc 'What the command reads on its standard input.'
    sensitive true
  end

  private

  # Puppet warns of any Sensitive parameter, since it cannot know whether a provider logs it. This one is not logged.
  def set_sensitive_parameters(names) # rubocop:disable Naming/AccessorMethodName
    super(names - [:value])
  end
end
